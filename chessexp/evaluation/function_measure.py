"""A user's `f(player, games)` as a measure."""

import math
import sys
import traceback
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from reprlib import repr as short
from typing import Any, ClassVar

from chessexp.errors import ChessexpError, one_line
from chessexp.evaluation.measuring import GamesMeasure, Result, digest_games
from chessexp.evaluation.metrics import Metric, Tally, estimate, tallied_metric, tally
from chessexp.evaluation.pgn_export import as_pgn
from chessexp.formatting import format_table, interval
from chessexp.players.base import Player
from chessexp.plugins import Plugin

_SHAPE = "Return {metric: [(total, count), ...]}, with one pair for each game."


def function_measure(plugin: Plugin) -> type["FunctionMeasure"]:
    """Return the class of measure that calls the plugin's function."""
    lower = getattr(plugin.load(), "lower_is_better", None) or ()
    if not isinstance(lower, str | list | tuple | set | frozenset):
        raise ChessexpError(f"{plugin} has lower_is_better={short(lower)}. List its metrics.")
    attributes = {
        "name": plugin.name,
        "lower_is_better": (lower,) if isinstance(lower, str) else tuple(lower),
        "__doc__": f"{plugin}.\n\nexample: chessexp measure {plugin.name} pretrained --games FILE",
    }
    return type(plugin.name, (FunctionMeasure,), attributes)


class FunctionMeasure(GamesMeasure):
    """Its metrics are those that the function returns, so they are known only once it has run."""

    name: ClassVar[str]
    lower_is_better: ClassVar[tuple[str, ...]]

    @classmethod
    def metric(cls, name: str) -> Metric:
        ends = (metric + end for metric in cls.lower_is_better for end in ("", "_low", "_high"))
        return tallied_metric(name, cls.name, lower_is_better=name in ends)

    def cache_key(self) -> dict[str, Any]:
        return {"games": digest_games(self.games)}

    @classmethod
    def render(cls, summary: dict[str, Any]) -> str:
        rows = [[name, interval(summary, name, ".4g")] for name in summary["metrics"]]
        return format_table(["metric", "value (95% interval)"], rows)

    def run(self, player: Player) -> Result:
        answer = self._ask(player)
        if not isinstance(answer, Mapping) or not answer:
            raise ChessexpError(f"{self.plugin} returned {short(answer)}. {_SHAPE}")
        self._check_names(list(answer))
        tallies = {metric: self._tally(metric, pairs) for metric, pairs in answer.items()}
        metrics = {m: estimate(games, self.metric(m))._asdict() for m, games in tallies.items()}
        return Result({"games": len(self.games), "metrics": metrics}, tallies)

    def _ask(self, player: Player) -> Any:
        games = [as_pgn(game) for game in self.games]
        try:
            with redirect_stdout(sys.stderr):  # stdout is for the command's JSON
                answer = self.plugin.load()(player, games)
                if not isinstance(answer, Mapping):
                    return answer
                # A generator runs the user's code only now.
                return {m: list(p) if hasattr(p, "__next__") else p for m, p in answer.items()}
        except (Exception, SystemExit) as error:
            raise ChessexpError(
                f"{self.plugin} raised {type(error).__name__}{self._place(error)}: "
                f"{one_line(error).rstrip('.')}. Correct it, and run the command again."
            ) from error

    def _place(self, error: BaseException) -> str:
        """Return the last line of the user's own code that the error passed through."""
        package = self.plugin.target.partition(":")[0].partition(".")[0]
        places = [
            f" at {Path(frame.f_code.co_filename).name}, line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] == package
        ]
        return places[-1] if places else ""

    def _check_names(self, metrics: list[Any]) -> None:
        for metric in metrics:
            if not (isinstance(metric, str) and metric.strip() and metric.isprintable()):
                raise ChessexpError(f"{self.plugin} has the metric {short(metric)}. Name it.")
        if unknown := [metric for metric in self.lower_is_better if metric not in metrics]:
            raise ChessexpError(
                f"{self.plugin} lists {unknown[0]!r} in lower_is_better, but its metrics are "
                f"{', '.join(metrics)}. Correct the list."
            )

    def _tally(self, metric: str, pairs: Any) -> Tally:
        games, gave = self.games, f"{self.plugin} gave {metric!r}"
        try:
            pairs = list(pairs)
        except TypeError:
            raise ChessexpError(f"{gave} the value {short(pairs)}. {_SHAPE}") from None
        if len(pairs) != len(games):
            raise ChessexpError(f"{gave} {len(pairs)} entries for {len(games)} games. {_SHAPE}")
        entries = []
        for number, (game, pair) in enumerate(zip(games, pairs, strict=True), 1):
            if (numbers := _total_and_count(pair)) is None:
                raise ChessexpError(
                    f"{gave} {short(pair)} for game {number}. Give (total, count): finite "
                    "numbers with a count above 0, or (0, 0) for a game with nothing to count."
                )
            entries.append((game.game_id, *numbers))
        return tally(entries)


def _total_and_count(pair: Any) -> tuple[float, float] | None:
    try:
        total, count = pair
        is_finite = math.isfinite(total) and math.isfinite(count)  # which text is not
    except (TypeError, ValueError, OverflowError):
        return None
    is_sound = is_finite and (count > 0 or total == count == 0)
    return (float(total), float(count)) if is_sound else None

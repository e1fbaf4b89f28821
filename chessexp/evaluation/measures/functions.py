"""A user's `f(player, games)` as a measure."""

import math
import sys
import traceback
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from reprlib import repr as short
from typing import Any

from chessexp.errors import ChessexpError, one_line
from chessexp.evaluation.measures.base import Examination, GamesMeasure, Result
from chessexp.evaluation.measures.plugin_code import plugin_code
from chessexp.evaluation.measures.registry import MEASURES
from chessexp.evaluation.measures.tallies import Tally, estimate_tally, tally
from chessexp.evaluation.pgn_export import as_pgn
from chessexp.players.base import Player
from chessexp.plugins import OWN_PACKAGE, Plugin

_SHAPE = "Return {metric: [(total, count), ...]}, with one pair for each game."


class FunctionMeasure(GamesMeasure):
    def __init__(self, plugin: Plugin, examination: Examination) -> None:
        super().__init__(plugin, examination)
        self.function = plugin.load()
        lower = getattr(self.function, "lower_is_better", None) or ()
        if not isinstance(lower, str | list | tuple | set | frozenset):
            raise ChessexpError(f"{plugin} has lower_is_better={short(lower)}. List its metrics.")
        self.lower_is_better = (lower,) if isinstance(lower, str) else tuple(lower)

    def code(self) -> dict[str, str]:
        return plugin_code(self.plugin)

    def __call__(self, player: Player) -> Result:
        about = {"player": player.describe(), "games": len(self.examination.games)}
        answer = self._ask(player)
        if not isinstance(answer, Mapping) or not answer:
            raise ChessexpError(f"{self.plugin} returned {short(answer)}. {_SHAPE}")
        self._check_names(list(answer))
        tallies = {metric: self._tally(metric, pairs) for metric, pairs in answer.items()}
        metrics = {metric: estimate_tally(games)._asdict() for metric, games in tallies.items()}
        return Result(about | {"metrics": metrics}, tallies)

    def _ask(self, player: Player) -> Any:
        games = [as_pgn(game) for game in self.examination.games]
        try:
            with redirect_stdout(sys.stderr):  # stdout is for the command's JSON
                answer = self.function(player, games)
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
        owners = {
            metric: f"the measure {plugin.name!r}"
            for plugin in MEASURES.plugins()
            if plugin.package == OWN_PACKAGE
            for metric in plugin.load().metrics
        }
        for metric in metrics:
            if not (isinstance(metric, str) and metric.strip() and metric.isprintable()):
                raise ChessexpError(f"{self.plugin} has the metric {short(metric)}. Name it.")
            if owner := owners.get(metric, "training" if metric.startswith("val/") else None):
                raise metric_clash(self.plugin, metric, owner)
        if unknown := [metric for metric in self.lower_is_better if metric not in metrics]:
            raise ChessexpError(
                f"{self.plugin} lists {unknown[0]!r} in lower_is_better, but its metrics are "
                f"{', '.join(metrics)}. Correct the list."
            )

    def _tally(self, metric: str, pairs: Any) -> Tally:
        games, gave = self.examination.games, f"{self.plugin} gave {metric!r}"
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


def metric_clash(plugin: Plugin, metric: str, owner: str, remedy: str = "") -> ChessexpError:
    return ChessexpError(
        f"{plugin} gives the metric {metric!r}, which belongs to {owner}. Rename it{remedy}."
    )

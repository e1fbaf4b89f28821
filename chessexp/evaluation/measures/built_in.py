"""chessexp's own measures, each as the report needs it: with its exam and its tallies."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from chessexp.caching import digest_file, user_cache
from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.collapse import STANDINGS, choose_probes, measure_collapse
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.matches.playing import play_match
from chessexp.evaluation.measures.base import (
    GamesMeasure,
    Measure,
    Result,
    digest_games,
    digest_lines,
)
from chessexp.evaluation.measures.plugin_code import plugin_code
from chessexp.evaluation.measures.tallies import Tallies, tally, tally_rows
from chessexp.evaluation.move_matching import METRICS, match_moves
from chessexp.evaluation.move_slices import check_slices, slice_columns
from chessexp.evaluation.openings.books import Book, open_book
from chessexp.evaluation.openings.polyglot import is_polyglot
from chessexp.evaluation.openings.ranks import rank_openings
from chessexp.evaluation.puzzles.puzzle_file import Puzzle, read_puzzles
from chessexp.evaluation.puzzles.solving import solve_puzzles
from chessexp.notation.columns import column_plugin
from chessexp.notation.probing import columns_read
from chessexp.notation.time_controls import TimeControl, parse_time_control
from chessexp.players.base import Player
from chessexp.players.built_in import shipped_weights
from chessexp.players.loading import load_player, resolve_player

_SIDES = {"top1_winner": "won", "top1_loser": "lost"}
_LOSSES = {
    f"{name}_{standing}": (standing, f"player_{unit}")
    for name, unit in (("loss", "centipawns"), ("material", "material"))
    for standing in STANDINGS
}


class MoveMatchingMeasure(GamesMeasure):
    metrics = (*METRICS, *_SIDES)
    lower_is_better = ("log_loss",)

    def check(self) -> None:
        super().check()
        check_slices(self.settings.by)

    def code(self) -> dict[str, str]:
        check_slices(self.settings.by)
        return plugin_code(*map(column_plugin, columns_read(slice_columns(self.settings.by))))

    def exam(self) -> dict[str, Any]:
        by = {"by": sorted(self.settings.by)} if self.settings.by else {}
        return self.chosen("skip_plies") | by | super().exam()

    def __call__(self, player: Player) -> Result:
        examination = self.examination
        result = match_moves(
            player,
            examination.games,
            skip_plies=self.settings.skip_plies,
            by=self.settings.by,
            progress=examination.progress,
        )
        tallies = _matching_tallies(result.per_game())
        for name, outcome in _SIDES.items():
            tallies[name] = tally_rows(result.per_game(outcome), "top1")
        summary = result.to_json() | {"skipped": dict(examination.unreadable)}
        slices = {
            kind: {label: _matching_tallies(rows) for label, rows in result.per_slice(kind).items()}
            for kind in ("phase", "rating", *self.settings.by)
        }
        return Result(summary, tallies, slices=slices)


def _matching_tallies(rows: list[dict[str, Any]]) -> Tallies:
    return {name: tally_rows(rows, name) for name in METRICS}


class OpeningsMeasure(Measure):
    metrics = ("opening_rank", "book_top1")
    lower_is_better = ("opening_rank",)

    def check(self) -> None:
        if self.settings.book:
            open_book(self.settings.book, max_games=1)

    def exam(self) -> dict[str, Any]:
        source, most = self.settings.book, self.settings.book_games
        if source and is_polyglot(source):
            source = digest_file(Path(source).expanduser())
        elif source:
            source = digest_games(load_games(source, max_games=most, split="train"))
        return self.chosen("opening_lines") | {"book": source}

    @cached_property
    def book(self) -> Book:
        return open_book(self.settings.book, max_games=self.settings.book_games)

    def __call__(self, player: Player) -> Result:
        result = rank_openings(player, self.book, lines=self.settings.opening_lines)
        # Both colours of an opening run through the same book moves, so they count as one game.
        ranks = ((line.opening, sum(line.ranks), len(line.ranks)) for line in result.lines)
        hits = ((fen, hit, 1) for fen, hit in result.fixed_positions.items())
        return Result(result.to_json(), {"opening_rank": tally(ranks), "book_top1": tally(hits)})


class MatchMeasure(Measure):
    metrics = ("match_score",)

    def check(self) -> None:
        self._time_control()
        load_player(self.settings.opponent).close()

    def exam(self) -> dict[str, Any]:
        exam = self.chosen("opponent", "match_games", "seed")
        if (rival := resolve_player(self.settings.opponent).path) and rival.is_dir():
            exam["opponent_model"] = digest_file(rival / "model.safetensors")
        # Exams against the first shipped weights were stored without a digest.
        shipped = shipped_weights(self.settings.opponent)
        if shipped and shipped != shipped_weights("pretrained:1"):
            exam["opponent_model"] = digest_file(shipped)
        if control := self._time_control():
            exam["time_control"] = str(control)
        return exam

    def details(self) -> str:
        rival = resolve_player(self.settings.opponent).path
        return (rival and rival.is_file() and digest_file(rival)) or ""

    def code(self) -> dict[str, str]:
        try:
            plugin = resolve_player(self.settings.opponent).plugin
        except ChessexpError:  # such as a run that is gone: the match itself will say so
            return {}
        return plugin_code(plugin) if plugin else {}

    def _time_control(self) -> TimeControl | None:
        typed = self.settings.time_control
        return parse_time_control(typed) if typed else None

    def __call__(self, player: Player) -> Result:
        settings = self.settings
        with load_player(settings.opponent, seed=settings.seed) as opponent:
            result = play_match(
                player,
                opponent,
                settings.match_games,
                seed=settings.seed,
                time_control=self._time_control(),
                pgn=self.examination.pgn,
                progress=self.examination.progress,
            )
        points = tally((game["opening"], game["points"], 1) for game in result.per_game())
        return Result(result.to_json(), {"match_score": points}, result.opponent.get("engine"))


class CollapseMeasure(GamesMeasure):
    metrics = lower_is_better = tuple(_LOSSES)

    def check(self) -> None:
        super().check()
        Analyst(self.settings.collapse_nodes).close()

    def exam(self) -> dict[str, Any]:
        return self.chosen("collapse_positions", "collapse_nodes", "seed") | super().exam()

    def __call__(self, player: Player) -> Result:
        progress = self.examination.progress
        with Analyst(self.settings.collapse_nodes, cache=user_cache("analysis")) as analyst:
            probes = choose_probes(
                self.examination.games,
                analyst,
                per_standing=self.settings.collapse_positions,
                seed=self.settings.seed,
                max_games=None,
                progress=progress,
            )
            result = measure_collapse(player, probes, analyst, progress=progress)
        tallies = {
            metric: tally_rows(result.per_game(standing), name)
            for metric, (standing, name) in _LOSSES.items()
        }
        return Result(result.to_json(), tallies, analyst.version)


class PuzzlesMeasure(Measure):
    metrics = ("puzzles_solved",)

    def check(self) -> None:
        if not list(self._puzzles()):
            raise ChessexpError(f"{self.settings.puzzles} holds no puzzle. Give another file.")

    def exam(self) -> dict[str, Any]:
        questions = ((p.start.fen(), p.moves, p.answers, p.rating) for p in self._puzzles())
        return {"puzzles": digest_lines(questions)}

    def __call__(self, player: Player) -> Result:
        result = solve_puzzles(player, self._puzzles(), progress=self.examination.progress)
        solved = tally((row, tried["solved"], 1) for row, tried in enumerate(result.attempts, 1))
        return Result(result.to_json(), {"puzzles_solved": solved})

    def _puzzles(self) -> Iterator[Puzzle]:
        if not self.settings.puzzles:
            raise ChessexpError(
                "The measure puzzles has no puzzles to set. Name Lichess's puzzle CSV or an EPD "
                f"suite with {self.settings.prefix}puzzles=FILE."
            )
        return islice(read_puzzles(self.settings.puzzles), self.settings.max_puzzles)

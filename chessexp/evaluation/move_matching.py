"""How often a player makes the move that the human made."""

from __future__ import annotations

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import chess
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from chessexp.datamodules.loading.game_rows import game_clocks, game_rows
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import GameSource, board_at, load_games, ratings_for
from chessexp.evaluation.metrics import Metric, by_name, estimate, tally
from chessexp.evaluation.people import colors_of
from chessexp.evaluation.statistics import Estimate
from chessexp.notation.columns import COLUMNS
from chessexp.notation.games import Game
from chessexp.notation.histories import has_history
from chessexp.notation.names import Spellings, first_spelling
from chessexp.notation.ratings import rating_band
from chessexp.notation.slices import check_slice, slice_labels, sort_labels
from chessexp.notation.think_times import mean_seconds
from chessexp.players.base import Player, Policy

if TYPE_CHECKING:
    from chessexp.evaluation.think_time import GameTimes

log = logging.getLogger(__name__)

SKIP_PLIES = 10
GAMES_AT_ONCE = 128
SMALLEST_PROBABILITY = 1e-12  # keeps the log loss finite
METRICS = by_name(
    Metric("top1", "move matching", "%", 2, main=True),
    Metric("top3", "top-3 matching", "%", 2),
    Metric("log_loss", "log loss", higher_is_better=False, least=0),
)
HABITS = ("captures", "checks", "promotions")
SUMMED = (
    "positions",
    *METRICS,
    *(f"{who}_{habit}" for who in ("player", "human") for habit in HABITS),
)
_OUTCOMES = {1: "won", 0: "drew", -1: "lost"}

Sums = NDArray[np.float64]  # one total for each of SUMMED


@dataclass(frozen=True)
class MoveMatching:
    player: dict[str, Any]
    has_policy: bool
    skip_plies: int
    games: list[GameScore]  # in the source's order, without those too short to score
    skipped: Counter[str]
    min_clock: float | None = None
    person: Spellings | None = None  # whose moves alone were scored

    def per_game(self, outcome: str | None = None) -> list[dict[str, Any]]:
        """Return each game's `positions` and its sums of the metrics, for pairing with another
        player's. `outcome` keeps only the moves of those who "won", "drew" or "lost"."""
        if outcome is not None:
            return self.per_slice("outcome").get(outcome, [])
        return [self._row(game.game_id, game.total()) for game in self.games]

    def per_slice(self, kind: str) -> dict[str, list[dict[str, Any]]]:
        """Return the rows of `per_game` for each label of a kind of slice, such as "phase"."""
        return {
            label: [self._row(*game) for game in games]
            for label, games in self._sliced[kind].items()
        }

    @cached_property
    def _sliced(self) -> dict[str, dict[str, list[tuple[int, Sums]]]]:
        sliced: dict[str, Any] = defaultdict(lambda: defaultdict(list))
        for game in self.games:
            for (kind, label), sums in game.slices.items():
                sliced[kind][label].append((game.game_id, sums))
        return {
            kind: {label: labels[label] for label in order_labels(kind, labels)}
            for kind, labels in sliced.items()
        }

    def _row(self, game_id: int, sums: Sums) -> dict[str, Any]:
        metrics = zip(METRICS, sums[1:].tolist(), strict=False)
        known = {name: total if self._has(name) else None for name, total in metrics}
        return {"game_id": game_id, "positions": int(sums[0]), **known}

    def to_json(self) -> dict[str, Any]:
        whole = [(game.game_id, game.total()) for game in self.games]
        return {
            "player": self.player,
            "skip_plies": self.skip_plies,
            **({} if self.min_clock is None else {"min_clock": self.min_clock}),
            **({} if self.person is None else {"person": first_spelling(self.person)}),
            **self._summary(whole),
            "slices": {
                kind: {label: self._summary(games) for label, games in labels.items()}
                for kind, labels in self._sliced.items()
            },
            "style": {
                habit: _estimate(whole, Metric(f"player_{habit}", habit, "%")).fields("player")
                | _estimate(whole, Metric(f"human_{habit}", habit, "%")).fields("human")
                for habit in HABITS
            },
            **self._think_time(),
            "skipped": dict(self.skipped),
        }

    def _has(self, metric: str) -> bool:
        return self.has_policy or metric == "top1"

    def _summary(self, games: list[tuple[int, Sums]]) -> dict[str, Any]:
        positions = int(sum(sums[0] for _, sums in games))
        summary: dict[str, Any] = {"games": len(games), "positions": positions}
        for name, metric in METRICS.items():
            summary |= _estimate(games if self._has(name) else [], metric).fields(name)
        return summary

    def _think_time(self) -> dict[str, Any]:
        if not (times := [game.times for game in self.games if game.times is not None]):
            return {}
        from chessexp.evaluation.think_time import score_times

        return {"think_time": score_times(times)}


def _estimate(games: list[tuple[int, Sums]], metric: Metric) -> Estimate:
    column = SUMMED.index(metric.name)
    return estimate(tally((game, sums[column], sums[0]) for game, sums in games), metric)


def match_moves(
    player: Player,
    games: GameSource,
    *,
    skip_plies: int = SKIP_PLIES,
    max_games: int | None = None,
    split: str = "test",
    use_ratings: bool = True,
    use_clocks: bool = True,
    by: Sequence[str] = (),
    min_clock: float | None = None,
    person: Spellings | None = None,
) -> MoveMatching:
    """Score the player on every position of `games` after each game's first `skip_plies`.

    The player sees the position, its history, both ratings and the clocks, and never the result.
    Results are sliced by phase, rating and outcome, and by the columns in `by`. With
    `min_clock`, nothing is scored from the moment that either clock first shows fewer seconds.
    With `person`, only the moves of the player of that name are scored.
    """
    check_slices(by)
    skipped: Counter[str] = Counter()
    source = load_games(games, max_games=max_games, split=split, skipped=skipped, person=person)
    if player.needs_history:
        source = _with_history(source, skipped)
    is_timed = player.has_policy and player.think_times([chess.Board()]) is not None
    replays = (
        Replay(game, skip_plies, by, min_clock, is_timed, colors_of(game, person))
        for game in source
        if len(game.moves) > skip_plies
    )
    waiting = (replay for replay in replays if replay.ply < replay.end)
    scores: list[GameScore] = []
    playing: list[Replay] = []
    with tqdm(desc="matching moves", unit=" positions", disable=None, leave=False) as bar:
        # Games advance in step, so each board carries its whole history and none is copied.
        while playing := _refill(playing, waiting, scores):
            if timed := [replay for replay in playing if replay.knows_time()]:
                boards, ratings, clocks = _inputs(timed, use_ratings, use_clocks)
                answers = player.think_times(boards, ratings, clocks=clocks) or []
                for replay, chances in zip(timed, answers, strict=True):
                    replay.predict_time(chances, use_clocks)
            policies = _policies(player, *_inputs(playing, use_ratings, use_clocks))
            for replay, policy in zip(playing, policies, strict=True):
                replay.advance(policy)
            bar.update(len(playing))
    if not scores:
        raise ChessexpError(
            f"No game is longer than the {skip_plies} plies that are skipped. Lower --skip-plies."
            if min_clock is None
            else f"No game has a position after {skip_plies} plies and before a clock falls under "
            f"{min_clock:g} s. Lower --skip-plies or --min-clock."
        )
    return MoveMatching(
        player.describe(), player.has_policy, skip_plies, scores, skipped, min_clock, person
    )


def _with_history(games: Iterator[Game], skipped: Counter[str]) -> Iterator[Game]:
    kept, without = 0, 0
    for game in games:
        if has_history(game.start):
            kept += 1
            yield game
        else:
            without += 1
    if not kept:
        raise ChessexpError(
            "This model reads a game's moves from the start position, and every game begins at a "
            "FEN. Use another model, or other games."
        )
    if without:
        skipped["no_history"] = without
        log.info("Skipped %s games that begin at a FEN.", f"{without:,}")


def _inputs(
    playing: list[Replay], use_ratings: bool, use_clocks: bool
) -> tuple[list[chess.Board], Any, Any]:
    boards = [replay.board for replay in playing]
    ratings = [ratings_for(r.game, r.board.turn) for r in playing] if use_ratings else None
    clocks = [replay.clocks[replay.ply] for replay in playing] if use_clocks else None
    return boards, ratings, clocks


def _policies(player: Player, boards: list[chess.Board], ratings: Any, clocks: Any) -> list[Policy]:
    if player.has_policy:  # not `moves`: temperature and the repetition guard are for play
        return player.policies(boards, ratings, clocks=clocks)
    return [{move: 1.0} for move in player.moves(boards, ratings, clocks=clocks)]


def _refill(
    playing: list[Replay], waiting: Iterator[Replay], scores: list[GameScore]
) -> list[Replay]:
    unfinished = [replay for replay in playing if replay.ply < replay.end]
    fresh = list(islice(waiting, GAMES_AT_ONCE - len(unfinished)))
    scores += (replay.score for replay in fresh)
    return unfinished + fresh


@dataclass(frozen=True)
class GameScore:
    game_id: int
    slices: dict[tuple[str, str], Sums]  # by (kind, value), such as ("phase", "endgame")
    times: GameTimes | None = None  # if the player predicts them

    def total(self) -> Sums:
        return np.sum([sums for (kind, _), sums in self.slices.items() if kind == "phase"], axis=0)


class Replay:
    """Stands at `ply`, and is scored up to `end`, on the moves of `colors`."""

    def __init__(
        self,
        game: Game,
        ply: int,
        by: Sequence[str],
        min_clock: float | None,
        is_timed: bool,
        colors: Sequence[chess.Color] = chess.COLORS,
    ) -> None:
        self.game, self.ply, self.board = game, ply, board_at(game, ply)
        self.clocks, self.labels = game_clocks(game), label_moves(game, by)
        self.score = GameScore(game.game_id, {}, _times_of(game) if is_timed else None)
        hurried = (
            ply
            for ply, (own, other, *_) in enumerate(self.clocks)
            if min_clock and any(left is not None and left < min_clock for left in (own, other))
        )
        self.end = next(hurried, len(game.moves))
        self.colors = colors
        self._pass_other_side()

    def knows_time(self) -> bool:
        return self.score.times is not None and not math.isnan(self.score.times.spent[self.ply])

    def predict_time(self, chances: Sequence[float], use_clocks: bool) -> None:
        assert self.score.times is not None
        clock = self.clocks[self.ply].clock if use_clocks else None
        self.score.times.predicted[self.ply] = mean_seconds(chances, clock)

    def advance(self, policy: Policy) -> None:
        board, human = self.board, self.game.moves[self.ply]
        best = max(policy.values())
        favourites = [_habits(board, move) for move, p in policy.items() if p == best]
        row = np.array(
            [
                1,
                top_k_credit(policy, human, 1),
                top_k_credit(policy, human, 3),
                -math.log(max(policy.get(human, 0), SMALLEST_PROBABILITY)),
                *(sum(habit) / len(favourites) for habit in zip(*favourites, strict=True)),
                *_habits(board, human),
            ]
        )
        for kind, labels in self.labels.items():
            key = kind, labels[self.ply]
            self.score.slices[key] = self.score.slices.get(key, 0) + row
        self._step()
        self._pass_other_side()

    def _pass_other_side(self) -> None:
        if self.ply < self.end and self.board.turn not in self.colors:
            self._step()

    def _step(self) -> None:
        self.board.push(self.game.moves[self.ply])
        self.ply += 1


def _times_of(game: Game) -> GameTimes:
    from chessexp.evaluation.think_time import GameTimes  # SciPy is slow to import

    return GameTimes.of(game)


def top_k_credit(policy: Policy, move: chess.Move, k: int) -> float:
    """Return the chance that `move` is among the first `k` when ties are broken at random."""
    if move not in policy:
        return 0.0
    probabilities, own = list(policy.values()), policy[move]
    ahead = sum(p > own for p in probabilities)
    return min(max((k - ahead) / probabilities.count(own), 0.0), 1.0)


def _habits(board: chess.Board, move: chess.Move) -> tuple[bool, bool, bool]:
    return board.is_capture(move), board.gives_check(move), bool(move.promotion)


def slice_columns(by: Sequence[str]) -> list[str]:
    """Return the columns among the names. `rating` is a slice that every result has."""
    return [name for name in by if name != "rating" or name in COLUMNS.names()]


def check_slices(by: Sequence[str]) -> None:
    for name in slice_columns(by):
        check_slice(name)


def label_moves(game: Game, by: Sequence[str]) -> dict[str, list[str]]:
    """Return a label for each move: by phase, the mover's rating and outcome, and each of `by`."""
    rows = game_rows([game])
    labels = {
        "phase": rows["phase"].tolist(),
        "rating": [rating_band(rating) for rating in rows["elo"].tolist()],
        "outcome": [_OUTCOMES.get(outcome, "unknown") for outcome in rows["outcome"].tolist()],
    }
    others = (name for name in slice_columns(by) if name != "outcome")
    return labels | {name: slice_labels(name, rows[name]).tolist() for name in others}


def order_labels(kind: str, labels: Iterable[str]) -> list[str]:
    if kind == "outcome":
        return sorted(labels, key=[*_OUTCOMES.values(), "unknown"].index)
    if not slice_columns([kind]):
        return sorted(labels, key=lambda band: (band == "unknown", len(band), band))
    return sort_labels(kind, labels)

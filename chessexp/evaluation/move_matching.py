"""How often a player makes the move that the human made."""

from __future__ import annotations

import logging
import math
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import chess
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from chessexp.datamodules.loading.game_rows import game_clocks, game_rows
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import (
    TRAINED_ON,
    GameSource,
    UnseenGames,
    board_at,
    games_to_avoid,
    ratings_for,
)
from chessexp.evaluation.metrics import ArrayTally, Metric, Tallies, by_name, estimate
from chessexp.evaluation.people import colors_of
from chessexp.notation.columns import COLUMNS
from chessexp.notation.games import Game
from chessexp.notation.histories import has_history
from chessexp.notation.names import Spellings, first_spelling
from chessexp.notation.ratings import rating_band
from chessexp.notation.slices import check_slice, slice_labels, sort_labels
from chessexp.notation.think_times import mean_seconds
from chessexp.players.base import Player, Policy

if TYPE_CHECKING:
    from chessexp.evaluation.think_time import GameTimes, TimeScores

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


class GameSums:
    """The first `width` of `SUMMED` for each game, without a Python object for any."""

    def __init__(self, width: int) -> None:
        self._width, self._ids, self._sums = width, array("Q"), array("d")

    def add(self, game_id: int, sums: Sums) -> None:
        self._ids.append(game_id)
        self._sums.extend(sums[: self._width].tolist())

    def tally(self, name: str) -> ArrayTally:
        sums = np.asarray(self._sums).reshape(-1, self._width)
        return ArrayTally(np.asarray(self._ids), sums[:, SUMMED.index(name)], sums[:, 0])


@dataclass(frozen=True)
class MoveMatching:
    """Games are in the source's order, without those too short to score."""

    player: dict[str, Any]
    has_policy: bool
    skip_plies: int
    skipped: Counter[str]
    min_clock: float | None = None
    person: Spellings | None = None  # whose moves alone were scored
    times: TimeScores | None = None  # if the player predicts them
    whole: GameSums = field(default_factory=lambda: GameSums(len(SUMMED)))
    _slices: dict[str, dict[str, GameSums]] = field(default_factory=dict)  # by kind, then label

    def add(self, replay: Replay) -> None:
        phases = [sums for (kind, _), sums in replay.slices.items() if kind == "phase"]
        self.whole.add(replay.game.game_id, np.sum(phases, axis=0))
        for (kind, label), sums in replay.slices.items():
            labels = self._slices.setdefault(kind, {})
            labels.setdefault(label, GameSums(1 + len(METRICS))).add(replay.game.game_id, sums)
        if self.times and replay.times:
            self.times.add(replay.times)

    def sliced(self, kind: str) -> dict[str, GameSums]:
        return {
            label: self._slices[kind][label] for label in order_labels(kind, self._slices[kind])
        }

    def tallies(self, games: GameSums) -> Tallies:
        return {name: games.tally(name) if self._has(name) else {} for name in METRICS}

    def per_game(self, outcome: str | None = None) -> list[dict[str, Any]]:
        """Return each game's `positions` and its sums of the metrics, for pairing with another
        player's. `outcome` keeps only the moves of those who "won", "drew" or "lost"."""
        if outcome is not None:
            return self.per_slice("outcome").get(outcome, [])
        return self._rows(self.whole)

    def per_slice(self, kind: str) -> dict[str, list[dict[str, Any]]]:
        """Return the rows of `per_game` for each label of a kind of slice, such as "phase"."""
        return {label: self._rows(games) for label, games in self.sliced(kind).items()}

    def _rows(self, games: GameSums) -> list[dict[str, Any]]:
        positions, totals = games.tally("positions"), {m: games.tally(m).totals for m in METRICS}
        return [
            {"game_id": game_id, "positions": int(positions.counts[row])}
            | {name: float(totals[name][row]) if self._has(name) else None for name in METRICS}
            for row, game_id in enumerate(positions.game_ids.tolist())
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "player": self.player,
            "skip_plies": self.skip_plies,
            **({} if self.min_clock is None else {"min_clock": self.min_clock}),
            **({} if self.person is None else {"person": first_spelling(self.person)}),
            **self._summary(self.whole),
            "slices": {
                kind: {label: self._summary(games) for label, games in self.sliced(kind).items()}
                for kind in self._slices
            },
            "style": {h: self._style("player", h) | self._style("human", h) for h in HABITS},
            **({"think_time": self.times.to_json()} if self.times else {}),
            "skipped": dict(self.skipped),
        }

    def _has(self, metric: str) -> bool:
        return self.has_policy or metric == "top1"

    def _summary(self, games: GameSums) -> dict[str, Any]:
        positions = games.tally("positions").counts
        summary: dict[str, Any] = {"games": len(positions), "positions": int(positions.sum())}
        for name, tally in self.tallies(games).items():
            summary |= estimate(tally, METRICS[name]).fields(name)
        return summary

    def _style(self, who: str, habit: str) -> dict[str, float | None]:
        return estimate(self.whole.tally(f"{who}_{habit}"), Metric(habit, habit, "%")).fields(who)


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
    include_trained: bool = False,
    new_games: bool = False,
) -> MoveMatching:
    """Score the player on every position of `games` after each game's first `skip_plies`.

    The player sees the position, its history, both ratings and the clocks, and never the result.
    Results are sliced by phase, rating and outcome, and by the columns in `by`. With
    `min_clock`, nothing is scored from the moment that either clock first shows fewer seconds.
    With `person`, only the moves of the player of that name are scored. Games that the player
    trained on are left out; the last two arguments are as the flags of `chessexp evaluate`.
    """
    check_slices(by)
    if not isinstance(games, UnseenGames):
        trained = games_to_avoid(player, include_trained=include_trained, new_games=new_games)
        games = UnseenGames(games, trained, max_games, split, person)
    source, skipped = iter(games), games.skipped
    if player.needs_history:
        source = _with_history(source, skipped)
    is_timed = player.has_policy and player.think_times([chess.Board()]) is not None
    times = _think_time().TimeScores() if is_timed else None
    result = MoveMatching(
        player.describe(), player.has_policy, skip_plies, skipped, min_clock, person, times
    )
    with tqdm(desc="matching moves", unit=" games", disable=None, leave=False) as bar:
        waiting = (
            Replay(game, skip_plies, by, min_clock, is_timed, colors_of(game, person))
            if len(game.moves) > skip_plies
            else None
            for game in source
        )
        count = None if bar.disable or person else games.count()
        # Games advance in step, so each board carries its whole history and none is copied.
        for playing in _in_step(waiting, result, bar):
            ends = (count and count - skipped[TRAINED_ON], games.max_games)
            bar.total = min(filter(None, ends), default=None)
            if timed := [replay for replay in playing if replay.knows_time()]:
                boards, ratings, clocks = _inputs(timed, use_ratings, use_clocks)
                answers = player.think_times(boards, ratings, clocks=clocks) or []
                for replay, chances in zip(timed, answers, strict=True):
                    replay.predict_time(chances, use_clocks)
            policies = _policies(player, *_inputs(playing, use_ratings, use_clocks))
            for replay, policy in zip(playing, policies, strict=True):
                replay.advance(policy)
    if not result.whole.tally("positions"):
        raise ChessexpError(
            f"No game is longer than the {skip_plies} plies that are skipped. Lower --skip-plies."
            if min_clock is None
            else f"No game has a position after {skip_plies} plies and before a clock falls under "
            f"{min_clock:g} s. Lower --skip-plies or --min-clock."
        )
    return result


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


def _in_step(
    waiting: Iterator[Replay | None], result: MoveMatching, bar: tqdm[Any]
) -> Iterator[list[Replay]]:
    """Yield the games under way before each move. Add finished ones in the source's order."""
    begun: deque[Replay] = deque()
    playing: list[Replay] = []
    while True:
        unfinished = [replay for replay in playing if replay.ply < replay.end]
        bar.update(len(playing) - len(unfinished))
        playing = unfinished
        while begun and begun[0].ply >= begun[0].end:
            result.add(begun.popleft())
        for replay in waiting if len(playing) < GAMES_AT_ONCE else ():
            if replay is None or replay.ply >= replay.end:
                bar.update()
                continue
            begun.append(replay)
            playing.append(replay)
            if len(playing) == GAMES_AT_ONCE:
                break
        if not playing:
            return
        yield playing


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
        self.slices: dict[tuple[str, str], Sums] = {}  # such as ('phase', 'endgame')
        self.times: GameTimes | None = _think_time().GameTimes.of(game) if is_timed else None
        hurried = (
            ply
            for ply, (own, other, *_) in enumerate(self.clocks)
            if min_clock and any(left is not None and left < min_clock for left in (own, other))
        )
        self.end = next(hurried, len(game.moves))
        self.colors = colors
        self._pass_other_side()

    def knows_time(self) -> bool:
        return self.times is not None and not math.isnan(self.times.spent[self.ply])

    def predict_time(self, chances: Sequence[float], use_clocks: bool) -> None:
        assert self.times is not None
        clock = self.clocks[self.ply].clock if use_clocks else None
        self.times.predicted[self.ply] = mean_seconds(chances, clock)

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
            self.slices[key] = self.slices.get(key, 0) + row
        self._step()
        self._pass_other_side()

    def _pass_other_side(self) -> None:
        if self.ply < self.end and self.board.turn not in self.colors:
            self._step()

    def _step(self) -> None:
        self.board.push(self.game.moves[self.ply])
        self.ply += 1


def _think_time() -> Any:
    from chessexp.evaluation import think_time  # SciPy is slow to import

    return think_time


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

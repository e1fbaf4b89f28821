"""How often a player makes the move that the human made."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import chess
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from chessexp.datamodules.loading.game_rows import game_clocks
from chessexp.datamodules.preparing.games import Game
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import GameSource, board_at, load_games, ratings_for
from chessexp.evaluation.move_slices import check_slices, label_moves, order_labels
from chessexp.evaluation.statistics import Estimate, clustered_means
from chessexp.players.base import Player, Policy, telling

GAMES_AT_ONCE = 128
SMALLEST_PROBABILITY = 1e-12  # keeps the log loss finite
METRICS = ("top1", "top3", "log_loss")
HABITS = ("captures", "checks", "promotions")
_COLUMNS = (
    "positions",
    *METRICS,
    *(f"{who}_{habit}" for who in ("player", "human") for habit in HABITS),
)

Sums = NDArray[np.float64]  # one total for each of _COLUMNS


@dataclass(frozen=True)
class GameScore:
    game_id: int
    slices: dict[tuple[str, str], Sums]  # by (kind, value), such as ("phase", "endgame")

    def total(self) -> Sums:
        return np.sum([sums for (kind, _), sums in self.slices.items() if kind == "phase"], axis=0)


@dataclass(frozen=True)
class MoveMatching:
    player: dict[str, Any]
    has_policy: bool
    skip_plies: int
    games: list[GameScore]  # in the source's order, without those too short to score
    skipped: Counter[str]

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
        overall, estimates = self._summary([game.total() for game in self.games])
        return {
            "player": self.player,
            "skip_plies": self.skip_plies,
            **overall,
            "slices": {
                kind: {
                    label: self._summary([sums for _, sums in games])[0]
                    for label, games in labels.items()
                }
                for kind, labels in self._sliced.items()
            },
            "style": {
                habit: estimates[f"player_{habit}"].fields("player")
                | estimates[f"human_{habit}"].fields("human")
                for habit in HABITS
            },
            "skipped": dict(self.skipped),
        }

    def _has(self, metric: str) -> bool:
        return self.has_policy or metric == "top1"

    def _summary(self, games: list[Sums]) -> tuple[dict[str, Any], dict[str, Estimate]]:
        table = np.array(games)
        estimates = dict(zip(_COLUMNS[1:], clustered_means(table[:, 1:], table[:, 0]), strict=True))
        summary: dict[str, Any] = {"games": len(table), "positions": int(table[:, 0].sum())}
        for name in METRICS:
            summary |= (estimates[name] if self._has(name) else Estimate(None)).fields(name)
        return summary, estimates


def match_moves(
    player: Player,
    games: GameSource,
    *,
    skip_plies: int = 10,
    max_games: int | None = None,
    split: str = "test",
    use_ratings: bool = True,
    use_clocks: bool = True,
    by: Sequence[str] = (),
    progress: bool = False,
) -> MoveMatching:
    """Score the player on every position of `games` after each game's first `skip_plies`.

    The player sees the position, its history, both ratings and the clocks, and never the result.
    Results are sliced by phase, rating and outcome, and by the columns in `by`.
    """
    check_slices(by)
    skipped: Counter[str] = Counter()
    source = load_games(games, max_games=max_games, split=split, skipped=skipped)
    waiting = (_Replay(game, skip_plies, by) for game in source if len(game.moves) > skip_plies)
    scores: list[GameScore] = []
    playing: list[_Replay] = []
    with tqdm(desc="matching moves", unit=" positions", disable=not progress, leave=False) as bar:
        # Games advance in step, so each board carries its whole history and none is copied.
        while playing := _top_up(playing, waiting, scores):
            policies = _policies(player, playing, use_ratings, use_clocks)
            for replay, policy in zip(playing, policies, strict=True):
                replay.advance(policy)
            bar.update(len(playing))
    if not scores:
        raise ChessexpError(
            f"No game is longer than the {skip_plies} plies that are skipped. Lower --skip-plies."
        )
    return MoveMatching(player.describe(), player.has_policy, skip_plies, scores, skipped)


def _policies(
    player: Player, playing: list["_Replay"], use_ratings: bool, use_clocks: bool
) -> list[Policy]:
    boards = [replay.board for replay in playing]
    ratings = [ratings_for(r.game, r.board.turn) for r in playing] if use_ratings else None
    clocks = [replay.clocks[replay.ply] for replay in playing] if use_clocks else None
    if player.has_policy:  # not `moves`: temperature and the repetition guard are for play
        return telling(player.policies, clocks)(boards, ratings)
    return [{move: 1.0} for move in telling(player.moves, clocks)(boards, ratings)]


class _Replay:
    """One game, scored a move at a time."""

    def __init__(self, game: Game, ply: int, by: Sequence[str]) -> None:
        self.game, self.ply, self.board = game, ply, board_at(game, ply)
        self.clocks, self.labels = game_clocks(game), label_moves(game, by)
        self.score = GameScore(game.game_id, {})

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
        board.push(human)
        self.ply += 1


def _top_up(
    playing: list[_Replay], waiting: Iterator[_Replay], scores: list[GameScore]
) -> list[_Replay]:
    unfinished = [replay for replay in playing if replay.ply < len(replay.game.moves)]
    fresh = list(islice(waiting, GAMES_AT_ONCE - len(unfinished)))
    scores += (replay.score for replay in fresh)
    return unfinished + fresh


def top_k_credit(policy: Policy, move: chess.Move, k: int) -> float:
    """Return the chance that `move` is among the first `k` when ties are broken at random."""
    if move not in policy:
        return 0.0
    probabilities, own = list(policy.values()), policy[move]
    ahead = sum(p > own for p in probabilities)
    return min(max((k - ahead) / probabilities.count(own), 0.0), 1.0)


def _habits(board: chess.Board, move: chess.Move) -> tuple[bool, bool, bool]:
    return board.is_capture(move), board.gives_check(move), bool(move.promotion)

"""How often a player makes the move that the human made."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import chess
import numpy as np
from tqdm import tqdm

from chessexp.errors import ChessexpError
from chessexp.evaluation.game_replay import HABITS, SUMMED, GameScore, Replay, Sums
from chessexp.evaluation.game_replay import METRICS as METRICS
from chessexp.evaluation.game_replay import SMALLEST_PROBABILITY as SMALLEST_PROBABILITY
from chessexp.evaluation.game_replay import top_k_credit as top_k_credit
from chessexp.evaluation.game_sources import GameSource, load_games, ratings_for
from chessexp.evaluation.move_slices import check_slices, order_labels
from chessexp.evaluation.people import colors_of
from chessexp.evaluation.statistics import Estimate, clustered_means
from chessexp.evaluation.think_time import score_times
from chessexp.notation.games import Game
from chessexp.notation.histories import has_history
from chessexp.players.base import Player, Policy

GAMES_AT_ONCE = 128


@dataclass(frozen=True)
class MoveMatching:
    player: dict[str, Any]
    has_policy: bool
    skip_plies: int
    games: list[GameScore]  # in the source's order, without those too short to score
    skipped: Counter[str]
    min_clock: float | None = None
    person: str | None = None  # whose moves alone were scored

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
        times = [game.times for game in self.games if game.times is not None]
        return {
            "player": self.player,
            "skip_plies": self.skip_plies,
            **({} if self.min_clock is None else {"min_clock": self.min_clock}),
            **({} if self.person is None else {"person": self.person}),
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
            **({"think_time": score_times(times)} if times else {}),
            "skipped": dict(self.skipped),
        }

    def _has(self, metric: str) -> bool:
        return self.has_policy or metric == "top1"

    def _summary(self, games: list[Sums]) -> tuple[dict[str, Any], dict[str, Estimate]]:
        table = np.array(games)
        estimates = dict(zip(SUMMED[1:], clustered_means(table[:, 1:], table[:, 0]), strict=True))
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
    min_clock: float | None = None,
    person: str | None = None,
    progress: bool = False,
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
    with tqdm(desc="matching moves", unit=" positions", disable=not progress, leave=False) as bar:
        # Games advance in step, so each board carries its whole history and none is copied.
        while playing := _top_up(playing, waiting, scores):
            if timed := [replay for replay in playing if replay.knows_time()]:
                boards, ratings, clocks = _questions(timed, use_ratings, use_clocks)
                answers = player.think_times(boards, ratings, clocks=clocks) or []
                for replay, chances in zip(timed, answers, strict=True):
                    replay.foresee(chances, use_clocks)
            policies = _policies(player, *_questions(playing, use_ratings, use_clocks))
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
        print(f"Skipped {without:,} games that begin at a FEN.", file=sys.stderr)


def _questions(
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


def _top_up(
    playing: list[Replay], waiting: Iterator[Replay], scores: list[GameScore]
) -> list[Replay]:
    unfinished = [replay for replay in playing if replay.ply < replay.end]
    fresh = list(islice(waiting, GAMES_AT_ONCE - len(unfinished)))
    scores += (replay.score for replay in fresh)
    return unfinished + fresh

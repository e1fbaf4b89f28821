"""A game's moves, each as people of several ratings would see it and as Stockfish judges it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal

import chess

from chessexp.errors import ChessexpError, one_line
from chessexp.notation.ratings import MAX_RATING
from chessexp.players.base import Policy, board_after
from chessexp.serving.web.games import Json, Record, WebGame, named_move
from chessexp.serving.web.second_opinion import SecondOpinion
from chessexp.serving.web.shared_player import SharedPlayer, forecasts

RATING_STEPS = (0, 200, 400, 600, 800)  # above the player's rating
STRONGER = RATING_STEPS.index(400)
# A likelihood clearly falls if it loses both a quarter of itself and a percentage point.
CLEAR_RATIO, CLEAR_FALL = 0.75, 0.01
MOST_PLIES_AT_ONCE = 16  # so that no request keeps the player from other tabs for long


class Reviewer:
    def __init__(self, shared: SharedPlayer, stockfish: SecondOpinion) -> None:
        self._shared, self._stockfish = shared, stockfish

    def review(self, game: WebGame, count: int) -> Json:
        """Review the `count` moves that follow the position shown, and say what is missing."""
        if not game.record:
            raise ChessexpError("The game has no record. Send the one that /api/paste gave.")
        first = len(game.board.move_stack)
        moves = game.whole.move_stack[first : first + count]
        boards = list(accumulate(moves, board_after, initial=game.board))
        rows = [
            {"ply": first + 1 + index} | named_move(boards[index], move)
            for index, move in enumerate(moves)
        ]
        if moves and not self._model_problem:
            self._add_likelihoods(rows, boards, game.record)
        stockfish_problem = None
        try:
            for row, board, move in zip(rows, boards, moves, strict=False):
                continuation = game.whole.move_stack[row["ply"] :]
                row["verdict"] = self._stockfish.verdict(board, move, continuation)
                row["lesson"] = self._lesson(row, board)
        except ChessexpError as error:
            stockfish_problem = one_line(error)
        return {
            "moves": rows,
            "missing": {"model": self._model_problem, "stockfish": stockfish_problem},
        }

    @cached_property
    def _model_problem(self) -> str | None:
        with self._shared.predicting() as player:
            if player.has_policy:
                # Asked one at a time, since the rows of a batch may differ in their last bits.
                weak, strong = (player.policies([chess.Board()], [(n, n)]) for n in (1000, 2200))
                if weak != strong:
                    return None
        return (
            f"{player.name} cannot say how likely a move is at a rating. "
            "Run `chessexp play` with a model that reads ratings, such as pretrained."
        )

    def _add_likelihoods(
        self, rows: list[Json], boards: Sequence[chess.Board], record: Record
    ) -> None:
        """`boards` are the positions before each move, and the one after the last."""
        clocks = [record.clocks_at(len(board.move_stack)) for board in boards]
        ratings = [record.ratings(board.turn) for board in boards]
        with self._shared.predicting() as player:
            chances = forecasts(player, list(boards[1:]), ratings[1:], clocks[1:])
            for index, row in enumerate(rows):
                board, played = boards[index], boards[index + 1].peek()
                # The opponent rises too, since the model learnt from games between near equals.
                pairs = [_raised(ratings[index], step) for step in RATING_STEPS]
                policies = player.policies(
                    [board] * len(RATING_STEPS), pairs, clocks=[clocks[index]] * len(RATING_STEPS)
                )
                row["likelihoods"] = [
                    {"rating": rating, "probability": policy.get(played, 0.0)}
                    for (rating, _), policy in zip(pairs, policies, strict=True)
                ]
                row["stronger"] = {"rating": pairs[STRONGER][0]}
                row["stronger"] |= _favourite(board, policies[STRONGER])
                row["forecast"] = chances[index] if any(boards[index + 1].legal_moves) else None

    def _lesson(self, row: Json, board: chess.Board) -> Json | None:
        """Return how likely a mistake is at the player's rating and above, and what that shows."""
        if not (row["verdict"]["judgement"] and "stronger" in row):
            return None
        own, stronger = (row["likelihoods"][step]["probability"] for step in (0, STRONGER))
        favourite = chess.Move.from_uci(row["stronger"]["move"])
        is_played = favourite.uci() == row["move"]
        theirs = row["verdict"] if is_played else self._stockfish.verdict(board, favourite)
        row["stronger"]["judgement"] = theirs["judgement"]
        return {
            "own": own,
            "stronger": stronger,
            "claim": compare_likelihoods(own, stronger),
            "worth": row["verdict"]["win_percent_lost"],
        }


def compare_likelihoods(own: float, stronger: float) -> Literal["avoid", "miss", "rare"]:
    """Say whether stronger players avoid a mistake, miss it too, or it is too rare to tell.

    >>> [compare_likelihoods(*pair) for pair in [(0.26, 0.17), (0.012, 0.012), (0.004, 0.001)]]
    ['avoid', 'miss', 'rare']
    """
    falls = stronger <= CLEAR_RATIO * own
    if max(own, stronger) < CLEAR_FALL or (falls and own - stronger < CLEAR_FALL):
        return "rare"
    # What most of them would still play is not avoided, however far it has fallen.
    return "avoid" if falls and stronger < 0.5 else "miss"


def _raised(ratings: tuple[int, int], step: int) -> tuple[int, int]:
    return min(ratings[0] + step, MAX_RATING), min(ratings[1] + step, MAX_RATING)


def _favourite(board: chess.Board, policy: Policy) -> Json:
    move = max(policy, key=policy.__getitem__)
    return named_move(board, move) | {"probability": policy[move]}

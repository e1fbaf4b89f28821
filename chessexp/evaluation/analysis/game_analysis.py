"""A game as Stockfish sees it: accuracy, blunders, material, and where it turned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import chess
from chess.engine import Cp, PovScore

from chessexp.evaluation.analysis import accuracy
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.game_sources import board_at
from chessexp.notation.games import Game
from chessexp.notation.phases import PHASES, game_phase
from chessexp.players.material import material_balance, material_gain

LEVEL = 40  # the Win% at which a side is still in the game


@dataclass(frozen=True)
class AnalysedMove:
    ply: int  # 1 for the game's first move
    color: chess.Color
    label: str  # such as "12... Qxb2"
    phase: str
    best: chess.Move
    score: PovScore  # after the move
    material: int  # White's lead after the move
    win_percent_lost: float
    centipawns_lost: int
    material_given_away: int
    judgement: str | None


@dataclass(frozen=True)
class GameAnalysis:
    game: Game
    moves: list[AnalysedMove]
    win_percents: list[float]  # White's, at the start and after each move

    @property
    def turning_point(self) -> AnalysedMove | None:
        """The loser's costliest error since last standing level, or anyone's if none lost."""
        winner = {"1-0": chess.WHITE, "0-1": chess.BLACK}.get(self.game.result)
        errors = [move for move in self.moves if move.judgement and move.color != winner]
        if winner is not None:
            chances = [100 - white if winner else white for white in self.win_percents[:-1]]
            level = max((ply for ply, own in enumerate(chances) if own >= LEVEL), default=0)
            errors = [move for move in errors if move.ply > level] or errors
        return max(errors, key=lambda move: move.win_percent_lost, default=None)

    def accuracy_of(self, moves: Sequence[AnalysedMove]) -> float | None:
        """Return the accuracy of some of one side's moves; None for no moves."""
        accuracies = [accuracy.move_accuracy(move.win_percent_lost) for move in moves]
        return accuracy.mean_accuracy(accuracies, [self._weights[move.ply - 1] for move in moves])

    @cached_property
    def _weights(self) -> list[float]:
        return accuracy.move_weights(self.win_percents)

    def to_json(self) -> dict[str, Any]:
        turn = self.turning_point
        return {
            "white": self._side(chess.WHITE),
            "black": self._side(chess.BLACK),
            "result": self.game.result,
            "plies": len(self.moves),
            "turning_point": turn
            and {
                "ply": turn.ply,
                "color": chess.COLOR_NAMES[turn.color],
                "move": turn.label,
                "win_percent_lost": turn.win_percent_lost,
            },
        }

    def _side(self, color: chess.Color) -> dict[str, Any]:
        own = [move for move in self.moves if move.color == color]
        return {
            "name": self.game.tags.get(chess.COLOR_NAMES[color].title(), "?"),
            "accuracy": self.accuracy_of(own),
            "accuracy_by_phase": {
                phase: self.accuracy_of([move for move in own if move.phase == phase])
                for phase in PHASES
            },
            "centipawn_loss": fmean(move.centipawns_lost for move in own) if own else None,
            **count_errors(own),
        }


def count_errors(moves: Sequence[AnalysedMove]) -> dict[str, int]:
    judgements = [move.judgement for move in moves]
    return {
        "inaccuracies": judgements.count("inaccuracy"),
        "mistakes": judgements.count("mistake"),
        "blunders": judgements.count("blunder"),
        "material_given_away": sum(move.material_given_away for move in moves),
    }


def analyse_game(game: Game, analyst: Analyst) -> GameAnalysis:
    """Judge every move of the game."""
    board = game.start.copy()
    verdicts = analyst.judge_game(board_at(game, len(game.moves)))
    score, best = verdicts[0]
    if board == chess.Board():
        score = PovScore(Cp(accuracy.START_CENTIPAWNS), chess.WHITE)
    moves, win_percents = [], [accuracy.win_percent(score.white())]
    on_offer = dict.fromkeys(chess.COLORS, 0)
    for ply, move in enumerate(game.moves, 1):
        assert best is not None
        color, verdict = board.turn, verdicts[ply]
        gain = material_gain(board, move) * (1 if color == chess.WHITE else -1)
        cost = accuracy.MoveCost(board, move, best, score.pov(color), verdict.score.pov(color))
        offered = cost.material_given_away()
        moves.append(
            AnalysedMove(
                ply=ply,
                color=color,
                label=board.variation_san([move]),
                phase=game_phase(board),
                best=best,
                score=verdict.score,
                material=material_balance(board) + gain,
                win_percent_lost=cost.win_percent_lost(),
                centipawns_lost=cost.centipawns_lost(),
                # A piece that is left hanging for several moves is given away once.
                material_given_away=max(0, offered - on_offer[color]),
                judgement=cost.judgement(),
            )
        )
        on_offer[color] = offered
        if board.is_capture(move):
            on_offer[not color] = 0
        board.push(move)
        score, best = verdict
        win_percents.append(accuracy.win_percent(score.white()))
    return GameAnalysis(game, moves, win_percents)

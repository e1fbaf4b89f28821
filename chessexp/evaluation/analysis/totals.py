"""What several analysed games add up to, over all their moves and in each phase."""

from collections.abc import Sequence
from typing import Any

import chess
import numpy as np

from chessexp.evaluation.analysis.game_analysis import AnalysedMove, GameAnalysis
from chessexp.evaluation.people import colors_of
from chessexp.evaluation.statistics import Estimate, clustered_means
from chessexp.notation.phases import PHASES

FEWEST_GAMES_FOR_INTERVALS = 10  # a bootstrap over fewer is much too narrow
_COUNTED = {"inaccuracies": "inaccuracy", "mistakes": "mistake", "blunders": "blunder"}
_SUMMED = ("sides", "moves", "accuracy", "centipawn_loss", *_COUNTED, "material_given_away")


def add_up(analyses: Sequence[GameAnalysis], person: str | None = None) -> dict[str, Any]:
    """Return the totals of the person's moves, or of everyone's."""

    def totals(phases: Sequence[str], colors: Sequence[chess.Color]) -> dict[str, Any]:
        rows = np.zeros((len(analyses), len(_SUMMED)))
        for row, analysis in zip(rows, analyses, strict=True):
            for color in set(colors) & set(colors_of(analysis.game, person)):
                own = [m for m in analysis.moves if m.color == color and m.phase in phases]
                row += _sums(analysis, own)
        return _summary(dict(zip(_SUMMED, rows.T, strict=True)))

    return {
        "player": person,
        **totals(PHASES, chess.COLORS),
        "by_phase": {phase: totals([phase], chess.COLORS) for phase in PHASES},
        "by_color": {chess.COLOR_NAMES[color]: totals(PHASES, [color]) for color in chess.COLORS},
    }


def _sums(analysis: GameAnalysis, moves: Sequence[AnalysedMove]) -> list[float]:
    judgements = [move.judgement for move in moves]
    return [
        bool(moves),
        len(moves),
        analysis.accuracy_of(moves) or 0,
        sum(move.centipawns_lost for move in moves),
        *map(judgements.count, _COUNTED.values()),
        sum(move.material_given_away for move in moves),
    ]


def _summary(games: dict[str, Any]) -> dict[str, Any]:
    """`games` has one value a game under each of `_SUMMED`."""
    [accuracy] = clustered_means(np.c_[games["accuracy"]], games["sides"])
    loss, rate = clustered_means(np.c_[games["centipawn_loss"], games["blunders"]], games["moves"])
    counted = int(np.count_nonzero(games["moves"]))
    if counted < FEWEST_GAMES_FOR_INTERVALS:
        accuracy, loss, rate = (Estimate(each.value) for each in (accuracy, loss, rate))
    return {
        "games": counted,
        **{name: int(games[name].sum()) for name in ("moves", *_COUNTED, "material_given_away")},
        **accuracy.fields("accuracy"),
        **loss.fields("centipawn_loss"),
        **rate.fields("blunder_rate"),
    }

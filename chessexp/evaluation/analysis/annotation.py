"""An analysis as annotated PGN, and as a plot."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import chess
import chess.pgn
import numpy as np

from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.game_analysis import GameAnalysis
from chessexp.evaluation.game_sources import board_at
from chessexp.evaluation.pgn_export import new_game
from chessexp.files import atomic_path
from chessexp.players.material import material_balance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOT_FORMATS = ("png", "svg", "pdf")
MAX_PLOTTED_GAMES = 12
_NAGS = {
    "inaccuracy": chess.pgn.NAG_DUBIOUS_MOVE,
    "mistake": chess.pgn.NAG_MISTAKE,
    "blunder": chess.pgn.NAG_BLUNDER,
}
_MARKERS = {
    "inaccuracy": (".", "#0072b2"),
    "mistake": ("^", "#e69f00"),
    "blunder": ("X", "#d55e00"),
}


def annotated_game(analysis: GameAnalysis, annotator: str) -> chess.pgn.Game:
    """Return the game with `[%eval]` after each move, and the better move beside each error."""
    game = analysis.game
    tags = {**game.tags, "Result": game.result, "Annotator": annotator}
    record = new_game(board_at(game, len(game.moves)), tags)
    turning_point = analysis.turning_point
    for node, move in zip(list(record.mainline()), analysis.moves, strict=True):
        remarks = []
        if move.judgement:
            node.nags.add(_NAGS[move.judgement])
            remarks.append(f"{move.judgement.title()}.")
        if move.material_given_away:
            remarks.append(f"Gives away {move.material_given_away} in material.")
        if remarks:
            remarks.append(f"{node.parent.add_variation(move.best).san()} was best.")
        if move is turning_point:
            remarks.append("The game turned here.")
        node.comments = [" ".join(remarks)] if remarks else []
        node.set_eval(move.score)
    return record


def plot_format(path: Path) -> str:
    if (suffix := path.suffix.lower().lstrip(".")) not in PLOT_FORMATS:
        raise ChessexpError(f"Cannot plot to {path}. End its name in .png, .svg or .pdf.")
    return suffix


def write_plot(path: Path, analyses: Sequence[GameAnalysis]) -> None:
    """Plot White's winning chances and material for each of the first `MAX_PLOTTED_GAMES`."""
    from matplotlib.figure import Figure  # takes most of a second, and only plots need it

    shown = analyses[:MAX_PLOTTED_GAMES]
    figure = Figure(figsize=(9, 3.8 * len(shown)), layout="constrained")
    panels = figure.subfigures(len(shown), squeeze=False)[:, 0]
    for panel, analysis in zip(panels, shown, strict=True):
        chances, material = panel.subplots(2, sharex=True, height_ratios=[3, 1])
        _draw(analysis, chances, material)
    with atomic_path(path) as partial:
        figure.savefig(partial, format=plot_format(path), dpi=120)


def _draw(analysis: GameAnalysis, chances: Axes, material: Axes) -> None:
    game, wins = analysis.game, np.array(analysis.win_percents)
    numbers = (game.start.ply() + np.arange(len(wins)) + 1) / 2  # White's nth move is at n
    chances.plot(numbers, wins, color="#333333", linewidth=1.2)
    chances.fill_between(numbers, wins, 50, color="#cccccc", alpha=0.6)
    for judgement, (marker, color) in _MARKERS.items():
        if plies := [move.ply for move in analysis.moves if move.judgement == judgement]:
            chances.plot(numbers[plies], wins[plies], marker, color=color, ms=8, label=judgement)
    if turn := analysis.turning_point:
        chances.axvline(numbers[turn.ply], ls=":", color="#d55e00", label=f"turned: {turn.label}")
    if chances.get_legend_handles_labels()[0]:
        chances.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    white, black = (game.tags.get(side, "?")[:35] for side in ("White", "Black"))
    chances.set_title(f"{white} – {black}, {game.result}", loc="left", parse_math=False)
    chances.set(ylim=(-4, 104), yticks=range(0, 101, 25), ylabel="White's Win%")

    leads = [material_balance(game.start), *(move.material for move in analysis.moves)]
    material.fill_between(numbers, leads, step="post", color="#0072b2", alpha=0.6)
    material.set(xlabel="move", ylabel="White's lead\nin material")
    material.locator_params(integer=True)
    for axes in (chances, material):
        axes.spines[["top", "right"]].set_visible(False)

"""`analyse`: the totals of many games, their annotated PGN, and a plot."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import chess
import chess.pgn
import numpy as np
from tqdm import tqdm

from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.analysis.game_analysis import (
    AnalysedMove,
    GameAnalysis,
    analyse_game,
    count_errors,
)
from chessexp.evaluation.game_sources import GameSource, board_at, load_games
from chessexp.evaluation.metrics import Metric, estimate, tally
from chessexp.evaluation.people import colors_of
from chessexp.evaluation.pgn_export import games_text
from chessexp.notation.games import new_game
from chessexp.notation.names import Spellings, first_spelling
from chessexp.notation.phases import PHASES
from chessexp.outputs import Outputs, Place
from chessexp.players.material import material_balance

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLOT_FORMATS = (".png", ".svg", ".pdf")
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
_ACCURACY = Metric("accuracy", "accuracy")
_CENTIPAWN_LOSS = Metric("centipawn_loss", "centipawn loss", higher_is_better=False, least=0)
_BLUNDER_RATE = Metric("blunder_rate", "blunder rate", "%", higher_is_better=False)


def analyse_games(
    games: GameSource,
    *,
    person: Spellings | None = None,
    nodes: int = 100_000,
    max_games: int | None = None,
    pgn: Place | None = None,
    plot: Place | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Return each game's analysis and their totals. `pgn` and `plot` are files to write."""
    outputs = Outputs("analyse", [games], overwrite)
    if plot and Path(plot).suffix.lower() not in PLOT_FORMATS:
        raise ChessexpError(f"Cannot plot to {plot}. End its name in .png, .svg or .pdf.")
    for place in filter(None, (pgn, plot)):
        outputs.check(place)
    chosen = load_games(games, max_games=max_games, person=person)
    with Analyst(nodes) as analyst:
        bar = tqdm(chosen, unit=" games", disable=None, leave=False)
        analyses = [analyse_game(game, analyst) for game in bar]
    if pgn:
        annotator = f"{analyst.version}, {nodes} nodes"
        outputs.write_text(pgn, games_text(annotated_game(game, annotator) for game in analyses))
    if plot:
        with outputs.writing(plot) as partial:
            _plot(analyses).savefig(partial, format=Path(plot).suffix.lower()[1:], dpi=120)
    return {
        "analyst": analyst.describe(),
        "games": [game.to_json() for game in analyses],
        "totals": add_up(analyses, person),
    }


def add_up(analyses: Sequence[GameAnalysis], person: Spellings | None = None) -> dict[str, Any]:
    """Return the totals of the person's moves, or of everyone's."""

    def totals(phases: Sequence[str], colors: Sequence[chess.Color]) -> dict[str, Any]:
        sides = [
            (number, [m for m in analysis.moves if m.color == color and m.phase in phases])
            for number, analysis in enumerate(analyses)
            for color in colors_of(analysis.game, person)
            if color in colors
        ]
        return _totals(analyses, [(number, own) for number, own in sides if own])

    return {
        "player": first_spelling(person) if person else None,
        **totals(PHASES, chess.COLORS),
        "by_phase": {phase: totals([phase], chess.COLORS) for phase in PHASES},
        "by_color": {chess.COLOR_NAMES[color]: totals(PHASES, [color]) for color in chess.COLORS},
    }


def _totals(
    analyses: Sequence[GameAnalysis], sides: Sequence[tuple[int, list[AnalysedMove]]]
) -> dict[str, Any]:
    """A side is a game's index in `analyses`, and some of one player's moves in it."""
    moves = [(game, move) for game, own in sides for move in own]
    totals: dict[str, Any] = {
        "games": len({game for game, _ in sides}),
        "moves": len(moves),
        **count_errors([move for _, move in moves]),
    }
    tallies = {
        _ACCURACY: tally((game, analyses[game].accuracy_of(own) or 0, 1) for game, own in sides),
        _CENTIPAWN_LOSS: tally((game, move.centipawns_lost, 1) for game, move in moves),
        _BLUNDER_RATE: tally((game, move.judgement == "blunder", 1) for game, move in moves),
    }
    for metric, games in tallies.items():
        found = estimate(games, metric)
        totals |= (found.within(0, 100) if metric is _ACCURACY else found).fields(metric.name)
    return totals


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


def _plot(analyses: Sequence[GameAnalysis]) -> Figure:
    """Plot White's winning chances and material for each of the first `MAX_PLOTTED_GAMES`."""
    from matplotlib.figure import Figure  # takes most of a second, and only plots need it

    shown = analyses[:MAX_PLOTTED_GAMES]
    figure = Figure(figsize=(9, 3.8 * len(shown)), layout="constrained")
    panels = figure.subfigures(len(shown), squeeze=False)[:, 0]
    for panel, analysis in zip(panels, shown, strict=True):
        chances, material = panel.subplots(2, sharex=True, height_ratios=[3, 1])
        _draw(analysis, chances, material)
    return figure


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

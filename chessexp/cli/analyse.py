"""`chessexp analyse`"""

from pathlib import Path
from typing import Annotated, Any

from chessexp.cli.flags import Json, Overwrite, between
from chessexp.cli.person_option import Games, MaxGames, PersonName
from chessexp.formatting import format_table, interval, print_json


def analyse(
    games: Games,
    /,
    *,
    player: PersonName | None = None,
    nodes: Annotated[int, between(1)] = 100_000,
    max_games: MaxGames | None = None,
    pgn: Path | None = None,
    plot: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find accuracy and blunders in games, with Stockfish.

    example: chessexp analyse games.pgn --pgn annotated.pgn --plot games.png

    :param player: take only this person's games and moves; repeat it for other spellings
    :param nodes: Stockfish's search in each position
    :param max_games: only the first N games
    :param pgn: write the annotated games to this file
    :param plot: plot the first 12 games to this .png, .svg or .pdf file
    """
    from chessexp.evaluation.analysis.analysing import analyse_games

    result = analyse_games(
        games,
        person=player,
        nodes=nodes,
        max_games=max_games,
        pgn=pgn,
        plot=plot,
        overwrite=overwrite,
    )
    (print_json if json else print_analyses)(result)


def print_analyses(result: dict[str, Any]) -> None:
    print("{engine}, {nodes:,} nodes a position".format(**result["analyst"]))
    for number, game in enumerate(result["games"], 1):
        turn = game["turning_point"]
        print(
            f"\nGame {number}: {game['result']}" + (f", turned at {turn['move']}" if turn else "")
        )
        white, black = (_figures(game[side]) for side in ("white", "black"))
        header = ["", game["white"]["name"], game["black"]["name"]]
        print(format_table(header, [[name, white[name], black[name]] for name in white]))
    _print_totals(result["totals"])


def _print_totals(totals: dict[str, Any]) -> None:
    parts = {"all": totals} | totals["by_phase"] | totals["by_color"]
    counts = ("inaccuracies", "mistakes", "blunders", "material_given_away")
    games = f"{totals['games']:,} game{'s' * (totals['games'] != 1)}"
    intervals = "" if totals["accuracy_low"] is None else ", with 95% intervals"
    print(f"\nTotals of {totals['player'] or 'both sides'} over {games}{intervals}")
    header = ["", "moves", "accuracy", "centipawn loss", "blunder rate", *counts[:3], "material"]
    rows = [
        [
            name,
            f"{part['moves']:,}",
            interval(part, "accuracy", ".0f"),
            interval(part, "centipawn_loss", ".0f"),
            interval(part, "blunder_rate", ".1%"),
            *(part[count] for count in counts),
        ]
        for name, part in parts.items()
    ]
    print(format_table(header, rows))


def _figures(side: dict[str, Any]) -> dict[str, str]:
    phases = {f"  {phase}": value for phase, value in side["accuracy_by_phase"].items()}
    others = ("centipawn_loss", "inaccuracies", "mistakes", "blunders", "material_given_away")
    figures = {"accuracy": side["accuracy"], **phases}
    figures |= {name.replace("_", " "): side[name] for name in others}
    return {name: "-" if value is None else f"{value:.0f}" for name, value in figures.items()}

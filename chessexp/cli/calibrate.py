"""`chessexp calibrate`"""

from pathlib import Path
from typing import Annotated

from chessexp.cli.flags import Json, Overwrite, between
from chessexp.formatting import format_table, print_json


def calibrate(
    player: str,
    /,
    *,
    games: Annotated[int, between(2, 5000)] = 200,
    human_games: str | None = None,
    positions: Annotated[int, between(1, 100_000)] = 4000,
    output: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find the settings at which a model plays at each elo.

    example: chessexp calibrate outputs/demo --games 40

    :param player: a network, without settings
    :param games: in each match; half as many where a side searches
    :param human_games: pin 1500 to the blunder rate of this file's 1500s, not to pretrained's 1500
    :param positions: how many of their positions
    :param output: calibrate a copy in this folder, in place of writing beside the model
    """
    from chessexp.evaluation import calibration

    result = calibration.calibrate(
        player,
        output,
        games=games,
        human_games=human_games,
        positions=positions,
        overwrite=overwrite,
    )
    if json:
        print_json(result)
        return
    print(format_table([*result["rungs"][0]], [[*rung.values()] for rung in result["rungs"]]))
    summary = "{player} plays at elo {lowest_elo} to {highest_elo}. The table is {table}."
    print("", summary.format(**result), sep="\n")

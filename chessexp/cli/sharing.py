"""`calibrate` and `export`."""

from pathlib import Path
from typing import Annotated

from chessexp.cli.flags import Json, Overwrite, between
from chessexp.errors import ChessexpError
from chessexp.formatting import format_table, print_json


def calibrate_command(
    player: str,
    /,
    *,
    games: Annotated[int, between(2, 5000)] = 200,
    human_games: str | None = None,
    positions: Annotated[int, between(1, 100_000)] = 4000,
    device: str = "cpu",
    parallel: Annotated[int, between(1, 256)] = 1,
    output: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find the settings at which a model plays at each elo.

    example: chessexp calibrate outputs/demo --games 40

    :param player: a network, without settings
    :param games: in each match; half as many where a side searches
    :param human_games: anchor 1500 to the blunder rate of this file's 1500s, not to pretrained
    :param positions: how many of their positions
    :param device: where the network runs, such as cuda
    :param parallel: how many processes play the matches
    :param output: calibrate a copy in this folder, in place of writing beside the model
    """
    from chessexp.evaluation import calibration

    result = calibration.calibrate(
        player,
        output,
        games=games,
        human_games=human_games,
        positions=positions,
        device=device,
        parallel=parallel,
        overwrite=overwrite,
    )
    if json:
        print_json(result)
        return
    print(format_table([*result["rungs"][0]], [[*rung.values()] for rung in result["rungs"]]))
    summary = "{player} plays at elo {lowest_elo} to {highest_elo}. The table is {table}."
    print("", summary.format(**result), sep="\n")


def export_command(
    player: str, folder: str, /, *, overwrite: bool = False, json: Json = False
) -> None:
    """Write a model as ONNX, with its weights and a model card.

    example: chessexp export pretrained my-model

    :param player: a run folder, a .safetensors file, a checkpoint, pretrained or hf:OWNER/NAME
    :param folder: for the graph, the weights and a card
    :param overwrite: replace another model in the folder
    """
    from chessexp.players.built_in import weights_of

    if not folder:  # as from an unset shell variable; a Path would take it for "."
        raise ChessexpError("The folder's name is empty. Name one, such as my-model.")
    source = weights_of(player)
    from chessexp.players.exporting import export_model

    result = export_model(source, Path(folder).expanduser(), overwrite=overwrite)
    if json:
        print_json(result)
        return
    print("Wrote", ", ".join(result["files"]))
    if result["kept_card"]:
        print("Kept the README.md that was there. Delete it to have a new card written.")
    print(f"The graph's probabilities are within {result['largest_difference']:.0e} of torch's.")

"""`chessexp export`"""

from pathlib import Path

from chessexp.cli.flags import Json
from chessexp.errors import ChessexpError
from chessexp.formatting import print_json


def export(player: str, folder: str, /, *, overwrite: bool = False, json: Json = False) -> None:
    """Write a model as ONNX, with its weights and a model card.

    example: chessexp export pretrained my-model

    :param player: a run folder, a .safetensors file, a checkpoint, pretrained or hf:OWNER/NAME
    :param folder: for the graph, the weights and a card
    :param overwrite: replace another model in the folder
    """
    from chessexp.players.backends import needing_packages
    from chessexp.players.built_in import weights_of

    if not folder:  # as from an unset shell variable; a Path would take it for "."
        raise ChessexpError("The folder's name is empty. Name one, such as my-model.")
    source = weights_of(player)
    with needing_packages("export"):
        from chessexp.players.exporting import export_model

    result = export_model(source, Path(folder).expanduser(), overwrite=overwrite)
    if json:
        print_json(result)
        return
    print("Wrote", ", ".join(result["files"]))
    if result["kept_card"]:
        print("Kept the README.md that was there. Delete it to have a new card written.")
    print(f"The graph's probabilities are within {result['largest_difference']:.0e} of torch's.")

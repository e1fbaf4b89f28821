"""`chessexp export`"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from chessexp.cli.options import CommandParser, print_json


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("export", example="chessexp export pretrained my-model")
    parser.add_argument(
        "player",
        metavar="PLAYER",
        help="a run folder, a .safetensors file, a checkpoint, pretrained or hf:OWNER/NAME",
    )
    parser.add_argument(
        "folder", metavar="DIR", type=output_folder, help="for the graph, the weights and a card"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace another model in DIR")
    options = parser.parse_args(arguments)

    from chessexp.players.backends import needing_packages
    from chessexp.players.built_in import weights_of

    source = weights_of(options.player)
    with needing_packages("export"):
        from chessexp.players.exporting import export_model

    result = export_model(source, options.folder, overwrite=options.overwrite)
    if options.json:
        print_json(result)
        return
    print("Wrote", ", ".join(result["files"]))
    if result["kept_card"]:
        print("Kept the README.md that was there. Delete it to have a new card written.")
    print(f"The graph's probabilities are within {result['largest_difference']:.0e} of torch's.")


def output_folder(text: str) -> Path:
    path = Path(os.path.expanduser(text))
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not (text and nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise argparse.ArgumentTypeError(f"cannot write a folder at {text!r}")
    return path

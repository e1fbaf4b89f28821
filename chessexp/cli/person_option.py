"""`--player`, which names a person in the games, where PLAYER is a model or an engine."""

import argparse
from typing import Annotated, Any

from cyclopts import Parameter

from chessexp.cli.flags import between


def _refuse_blank(_: Any, name: str | None) -> None:
    if name is not None and not name.strip():
        raise ValueError("Give a name from the White or Black tags")


PersonName = Annotated[str, Parameter(validator=_refuse_blank)]
Games = Annotated[str, Parameter(help="PGN in any form")]
MaxGames = Annotated[int, between(1, 10**9)]
Model = Annotated[
    str, Parameter(help="a run folder, a .safetensors file, hf:OWNER/NAME or pretrained")
]
NewestFirst = Annotated[
    bool, Parameter(help="games that no dates put in order begin with the latest, not end with it")
]


def add_person_option(
    parser: argparse.ArgumentParser, purpose: str, required: bool = False
) -> None:
    parser.add_argument(
        "--player",
        dest="person",
        type=_name,
        required=required,
        metavar="NAME",
        help=f"{purpose}, as the White and Black tags name them; letter case does not matter",
    )


def _name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("is empty; give a name from the White or Black tags")
    return text.strip()

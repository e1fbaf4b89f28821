"""Flags of the commands about one person's games. `--player` is a person, and PLAYER a program."""

from typing import Annotated, Any

from cyclopts import Parameter

from chessexp.cli.flags import between


def _refuse_blank(_: Any, names: list[str] | None) -> None:
    if not all(name.strip() for name in names or ()):
        raise ValueError("Give a name from the White or Black tags")


PersonName = Annotated[list[str], Parameter(validator=_refuse_blank)]
Games = Annotated[str, Parameter(help="PGN in any form")]
MaxGames = Annotated[int, between(1, 10**9)]
Model = Annotated[
    str, Parameter(help="a run folder, a .safetensors file, hf:OWNER/NAME or pretrained")
]
NewestFirst = Annotated[
    bool, Parameter(help="games that no dates put in order begin with the latest, not end with it")
]

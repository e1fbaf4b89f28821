"""`--player`, which names a person in the games, where PLAYER is a model or an engine."""

import argparse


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

"""What the commands that take flags have in common."""

import argparse
import json
from collections.abc import Callable
from typing import Any, NoReturn

from chessexp.cli.main import COMMANDS
from chessexp.errors import ChessexpError

PLAYER_HELP = (
    "a run folder, a .safetensors or .onnx file, pretrained, hf:OWNER/NAME, random, minimax:DEPTH, "
    "stockfish:LEVEL (1 to 8), uci:COMMAND or a name from `chessexp list`; a network takes "
    "settings, as in pretrained@rating=1400,temperature=1,nodes=64"
)


class CommandParser(argparse.ArgumentParser):
    """A sub-command's parser, whose complaints are one line."""

    def __init__(self, command: str, *, example: str, json_flag: bool = True) -> None:
        summary = COMMANDS[command]
        super().__init__(
            prog=f"chessexp {command}",
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example: {example}",
        )
        if json_flag:
            self.add_argument("--json", action="store_true", help="print one JSON object")

    def error(self, message: str) -> NoReturn:
        raise ChessexpError(f"{message}. See `{self.prog} --help`.")


def integer(low: int, high: int | None = None) -> Callable[[str], int]:
    """Return an argparse type for whole numbers from `low` to `high`."""

    def whole_number(text: str) -> int:
        value = int(text)
        if value < low or (high is not None and value > high):
            allowed = f"at least {low}" if high is None else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {allowed}, not {value}")
        return value

    return whole_number


def names(text: str) -> list[str]:
    """An argparse type for names between commas."""
    return [name.strip() for name in text.split(",")]


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))

"""The `chessexp` command: finds the sub-command, and imports only the module of its task.

Commands import the library inside their functions, so that `--help` never waits for torch.
"""

import importlib
import sys
from collections.abc import Sequence

from chessexp.cli.flags import run_command
from chessexp.errors import ChessexpError, exit_on_error, needing_packages
from chessexp.startup import collect_garbage_less_often, show_messages
from chessexp.version import VERSION

# A heading and its module in this package, then its commands.
COMMANDS_BY_TASK = {
    ("Start here", "starting"): {
        "demo": "train a small model on the embedded games and try it",
        "doctor": "check that this machine can train, before a long run",
        "list": "show the installed architectures, columns, measures and players",
    },
    ("Data and training", "training"): {
        "prepare": "turn PGN into Parquet shards of positions",
        "inspect": "describe a prepared folder",
        "train": "train one model",
    },
    ("Studies", "studies"): {
        "sweep": "run a study: train and judge every configuration",
        "status": "list the jobs of a study, with their state and log",
        "judge": "judge the finished runs of a study, without retraining",
        "report": "compare a study's configurations, with confidence intervals",
        "dashboard": "create a study's comparison workspace in W&B",
        "sync": "upload a study's offline W&B runs",
    },
    ("Measure a player", "measuring"): {
        "measure": "run any measure by name, built in or from a plugin",
        "evaluate": "measure how often a player matches the human move",
        "openings": "rank a player's opening moves against a book",
        "match": "play two players against each other",
        "ladder": "climb Lichess's engine levels",
        "collapse": "measure a player's centipawn loss when ahead, level or behind",
        "puzzles": "solve Lichess puzzles",
    },
    ("Play", "playing"): {
        "play": "play in the browser",
        "uci": "run a player as a UCI engine",
        "move": "ask a player for its move",
        "predict": "score every position of a PGN or a table of FENs",
    },
    ("Your own games", "personal"): {
        "analyse": "find accuracy and blunders in games, with Stockfish",
        "personalise": "make a model of one player from their games",
        "rating": "estimate a player's rating from their moves",
    },
    ("Share a model", "sharing"): {
        "calibrate": "find the settings at which a model plays at each elo",
        "export": "write a model as ONNX, with its weights and a model card",
    },
}
COMMANDS = {name: module for (_, module), group in COMMANDS_BY_TASK.items() for name in group}


def usage() -> str:
    listing = "".join(
        f"{task}:\n" + "".join(f"  {name:<13}{text}\n" for name, text in group.items()) + "\n"
        for (task, _), group in COMMANDS_BY_TASK.items()
    )
    return (
        "usage: chessexp COMMAND [ARGUMENTS]\n\n"
        "Train, compare and play chess transformers that move like humans.\n\n"
        f"{listing}"
        "`chessexp COMMAND --help` explains one; `chessexp --version` gives the version."
    )


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    collect_garbage_less_often()
    show_messages()
    with exit_on_error():
        if command in ("-h", "--help"):
            print(usage())
        elif command == "--version":
            print("chessexp", VERSION)
        elif command in COMMANDS:
            with needing_packages(command):
                _run(command, rest)
        else:
            raise ChessexpError(f"{command!r} is not a command. Use one of: {', '.join(COMMANDS)}.")


def _run(command: str, arguments: Sequence[str]) -> None:
    module = importlib.import_module(f"chessexp.cli.{COMMANDS[command]}")
    if function := getattr(module, f"{command}_command", None):
        run_command(command, function, arguments)
    else:  # its flags depend on the measure
        module.run_measure_command(command, arguments)


def uci_main() -> None:
    """`chessexp-uci`, for the chess programs that cannot pass arguments to an engine."""
    main(["uci", *sys.argv[1:]])

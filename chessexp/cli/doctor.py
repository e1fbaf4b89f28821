"""`chessexp doctor`"""

import sys
import time
from typing import Annotated, Literal, get_args

from chessexp.cli.flags import Json, between
from chessexp.cli.hydra_command import ConfigDir, Override
from chessexp.errors import ChessexpError
from chessexp.formatting import print_json

Kind = Literal[
    "versions",
    "device",
    "engines",
    "wandb",
    "slurm",
    "prepare",
    "speed",
    "train",
    "resume",
    "ranks",
    "compile",
]
SECONDS = 285  # five minutes, less what ending takes


def doctor(
    *overrides: Override,
    only: tuple[Kind, ...] = (),
    seconds: Annotated[int, between(1)] = SECONDS,
    config_dir: ConfigDir = None,
    json: Json = False,
) -> None:
    """Prove that this machine can train, before you spend a night on it.

    example: chessexp doctor trainer.precision=16-mixed

    :param only: these checks alone; may be repeated
    :param seconds: the time limit
    """
    started = time.monotonic()
    from chessexp.training.doctor import examine

    left, checks = seconds - (time.monotonic() - started), []
    kinds = only or get_args(Kind)
    for name, finding in examine(overrides, kinds, left, config_dir):
        line = f"{finding.state:<8}{name:<17} {finding.detail}"
        print(line, file=sys.stderr if json else sys.stdout, flush=True)
        checks.append({"name": name, **vars(finding)})
    if json:
        print_json({"checks": checks})
    if failed := [check["name"] for check in checks if check["state"] == "failed"]:
        raise ChessexpError(f"{len(failed)} of {len(checks)} checks failed. Each names its remedy.")

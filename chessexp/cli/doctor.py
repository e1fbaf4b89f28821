"""`chessexp doctor`"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.errors import ChessexpError

KINDS = (
    *("versions", "device", "engines", "wandb", "slurm", "prepare"),
    *("speed", "train", "resume", "ranks", "compile"),
)
SECONDS = 285  # five minutes, less what ending takes


def main(arguments: Sequence[str]) -> None:
    started = time.monotonic()
    parser = CommandParser("doctor", example="chessexp doctor trainer.precision=16-mixed")
    parser.add_argument("overrides", nargs="*", help="settings, as for `chessexp train`")
    parser.add_argument(
        "--only", action="append", choices=KINDS, help="these checks alone; may be repeated"
    )
    parser.add_argument(
        "--seconds", type=integer(1), default=SECONDS, help=f"the time limit (default: {SECONDS})"
    )
    parser.add_argument("--config-dir", type=Path, help="a folder with your own model/NAME.yaml")
    options = parser.parse_intermixed_args(arguments)
    from chessexp.training.doctor.examination import examine

    seconds, checks = options.seconds - (time.monotonic() - started), []
    kinds = options.only or KINDS
    for name, finding in examine(options.overrides, kinds, seconds, options.config_dir):
        line = f"{finding.state:<8}{name:<17} {finding.detail}"
        print(line, file=sys.stderr if options.json else sys.stdout, flush=True)
        checks.append({"name": name, **vars(finding)})
    if options.json:
        print_json({"checks": checks})
    if failed := [check["name"] for check in checks if check["state"] == "failed"]:
        raise ChessexpError(f"{len(failed)} of {len(checks)} checks failed. Each names its remedy.")

"""`chessexp sweep`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import chessexp.sweeps
from chessexp.cli.flags import Json
from chessexp.cli.hydra_command import ConfigDir, Jobs, Launching, Override, run_jobs

_SHIPPED = sorted(path.stem for path in Path(chessexp.sweeps.__file__).parent.glob("*.yaml"))


def sweep(
    name: Annotated[str, Parameter(help=f"a study's file or folder, or {', '.join(_SHIPPED)}")],
    /,
    *overrides: Override,
    config_dir: ConfigDir = None,
    jobs: Jobs = Launching(),
    json: Json = False,
) -> None:
    """Run a study: train and judge every configuration.

    Any setting of `chessexp train` applies to every run, and a=1,2 adds a factor.
      seed=1,2                other seeds
      arm=NAME1,NAME2         only these arms
      hydra.sweep.dir=FOLDER  the study's folder (default: outputs/NAME)
      hydra/launcher=slurm    a job array; then hydra.launcher.partition,
                              .gpus_per_node, .nodes and .timeout_min
      judge.match_games=200   how finished runs are judged; judge.stages=[] skips it

    The same command again skips finished runs, resumes interrupted ones and
    retries failed ones. Other seeds or arms are added to the study. Given the
    study's folder, it continues from the file and overrides stored there.

    example: chessexp sweep winner_only data.source=games.pgn budget.epochs=2
    """
    run_jobs(name, ["train", "judge"], overrides, config_dir, jobs, json=json)

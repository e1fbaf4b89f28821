"""`chessexp sweep`"""

from collections.abc import Sequence
from pathlib import Path

from chessexp.cli.hydra_command import hydra_parser, run_jobs

SETTINGS = """\
shipped studies: {shipped}

Any setting of `chessexp train` applies to every run, and a=1,2 adds a factor. Also:
  seed=1,2                       other seeds
  arm=NAME1,NAME2                only these arms
  hydra.sweep.dir=FOLDER         the study's folder; the default is outputs/NAME
  hydra/launcher=slurm           a job array; then hydra.launcher.partition, .gpus_per_node,
                                 .nodes and .timeout_min
  judge.match_games=200          how finished runs are judged; judge.stages=[] skips it

The same command again skips finished runs, resumes interrupted ones and retries failed ones.
"""


def main(arguments: Sequence[str]) -> None:
    import chessexp.sweeps

    shipped = sorted(path.stem for path in Path(chessexp.sweeps.__file__).parent.glob("*.yaml"))
    parser = hydra_parser(
        "sweep",
        settings=SETTINGS.format(shipped=", ".join(shipped)),
        example="chessexp sweep winner_only data.source=games.pgn budget.positions=2000000",
    )
    options = parser.parse_intermixed_args(arguments)
    from chessexp.studies.sweeping.sweep_file import load_sweep

    run_jobs(load_sweep(options.name), ["train", "judge"], options)

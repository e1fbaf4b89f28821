"""`chessexp prepare`"""

import chessexp
from chessexp.cli.hydra_command import (
    Cfg,
    ConfigDir,
    Jobs,
    Launching,
    Multirun,
    Override,
    single_config,
)


def prepare(
    *overrides: Override,
    config_dir: ConfigDir = None,
    cfg: Cfg = None,
    multirun: Multirun = False,
    jobs: Jobs = Launching(),
) -> None:
    """Turn PGN into Parquet shards of positions.

    common settings (--cfg job prints them all):
      data.source=GAMES.pgn            a file, folder, glob or URL, or - for stdin
                                       (default: the embedded sample)
      data.dir=DIR                     for the shards (default: under outputs/data)
      data.min_elo=2000                a floor for both ratings (default: none)
      data.max_games=300000            stop after keeping this many
      data=lichess data.month=2024-01  stream a month of Lichess

    The same command again continues an interrupted preparation.

    example: chessexp prepare data.source=games.pgn.zst data.dir=shards
    """
    config = single_config("prepare", overrides, config_dir, jobs, multirun, show=bool(cfg))
    if config is not None:
        print(*chessexp.prepare(config), sep="\n")

"""`chessexp prepare`"""

import sys
from collections.abc import Sequence
from pathlib import Path

from chessexp.cli.hydra_command import hydra_parser, single_config

SETTINGS = """\
common settings (--cfg job prints them all):
  data.source=GAMES.pgn            a file, folder, glob or URL, or - for standard input;
                                   the default is the embedded sample
  data.dir=DIR                     where the shards go; the default is under outputs/data
  data.min_elo=0                   both players need at least this rating
  data.max_games=300000            stop after keeping this many
  data=lichess data.month=2024-01  stream a month of Lichess

The same command again continues an interrupted preparation.
"""


def main(arguments: Sequence[str]) -> None:
    example = "chessexp prepare data.source=games.pgn.zst data.dir=shards data.min_elo=0"
    parser = hydra_parser("prepare", settings=SETTINGS, example=example)
    config = single_config("prepare", parser.parse_intermixed_args(arguments))
    if config is None:
        return
    from chessexp.config.run_config import PrepareConfig
    from chessexp.datamodules.manifest import PROGRESS_FILE, is_prepared
    from chessexp.datamodules.preparing.prepare import ensure_prepared
    from chessexp.datamodules.sample_games import SAMPLE_PATH

    data = PrepareConfig.of(config).data
    if data.source is None and isinstance(data.dir, str):
        # Only here: for `train`, a mistyped data.dir must not become the sample.
        folder = Path(data.dir)
        if not is_prepared(folder) and not (folder / PROGRESS_FILE).exists():
            print("No data.source was given, so this is the embedded sample.", file=sys.stderr)
            data = data.but(source=SAMPLE_PATH)
    for folder in ensure_prepared(data):
        print(folder)

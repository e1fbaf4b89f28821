"""`python -m chessexp.training.worker CONFIG`: one rank of a run whose folder is claimed."""

import sys
from pathlib import Path

import yaml

from chessexp.errors import ChessexpError, exit_on_error
from chessexp.files import write_text
from chessexp.startup import collect_garbage_less_often, show_messages
from chessexp.training.processes import WORKER_ERROR_FILE, die_with_parent


def main(config_file: Path) -> None:
    die_with_parent()
    collect_garbage_less_often()
    show_messages()
    from chessexp.config.run_config import RunConfig
    from chessexp.training.fitting import Training

    with exit_on_error():
        try:
            Training(RunConfig.of(yaml.safe_load(config_file.read_bytes()))).fit()
        except ChessexpError as error:
            # The parent reports it, once for all ranks.
            write_text(config_file.with_name(WORKER_ERROR_FILE), str(error))
            sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

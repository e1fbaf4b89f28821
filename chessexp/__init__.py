"""Train, compare and play chess transformers that move like humans.

These functions are the Python API. Each returns what its command prints, and imports what it needs
only when called, so that `import chessexp` is instant.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chessexp.errors import ChessexpError

if TYPE_CHECKING:
    from os import PathLike

    from chessexp.config.run_config import RunConfig
    from chessexp.players.base import Player
    from chessexp.studies.sweeping.sweep_file import Sweep

    Place = str | PathLike[str]

__all__ = ["ChessexpError", "load", "measure", "prepare", "report", "sweep", "train"]

log = logging.getLogger(__name__)


def load(player: Place, **settings: Any) -> Player:
    """Return the player that a PLAYER names. `settings` are the fields of `PlaySettings`."""
    from chessexp.players.loading import load_player

    return load_player(player, **settings)


def prepare(
    config: Sequence[str] | Mapping[str, Any] = (), *, config_dir: Place | None = None
) -> list[Path]:
    """Turn games into shards, and return their folders. `config` is as for `train`."""
    from chessexp.config.compose import resolve
    from chessexp.config.run_config import PrepareConfig
    from chessexp.datamodules.manifest import PROGRESS_FILE, is_prepared
    from chessexp.datamodules.preparing.prepare import ensure_prepared
    from chessexp.datamodules.sample_games import SAMPLE_PATH

    data = PrepareConfig.of(resolve(_composed("prepare", config, config_dir))).data
    if data.source is None and isinstance(data.dir, str) and not {"*", "?"} & set(data.dir):
        # Only here: for `train`, a mistyped data.dir must not become the sample.
        folder = Path(data.dir)
        if not is_prepared(folder) and not (folder / PROGRESS_FILE).exists():
            log.info("No data.source was given, so this is the embedded sample.")
            data = data.but(source=SAMPLE_PATH)
    return ensure_prepared(data)


def train(
    config: Sequence[str] | Mapping[str, Any] | RunConfig = (), *, config_dir: Place | None = None
) -> dict[str, Any]:
    """Train a run, or continue it, and return its summary with its `folder`.

    `config` is a list of overrides as they are typed, or a whole config.
    """
    from chessexp.training import launch

    return launch.train(_composed("train", config, config_dir))


def measure(name: str, player: Place | Player, **settings: Any) -> dict[str, Any]:
    """Run a measure on a player. `settings` are its command's flags, such as `max_games`."""
    from chessexp.evaluation import measures

    return measures.measure(name, player, **settings)


def sweep(
    study: Place | Sweep,
    overrides: Sequence[str] = (),
    *,
    config_dir: Place | None = None,
    dry_run: bool = False,
    parallel: int = 1,
    detach: bool = False,
) -> dict[str, Any]:
    """Train and judge a study's unfinished runs, and return its `folder` and its `jobs`.

    `study` is the name of a shipped study, a study's file or folder, or a `Sweep`.
    """
    from chessexp.studies.sweeping.running import run_study
    from chessexp.studies.sweeping.sweep_file import Sweep

    return run_study(
        study if isinstance(study, Sweep) else str(study),
        _listed(overrides),
        config_dir=None if config_dir is None else Path(config_dir),
        dry_run=dry_run,
        parallel=parallel,
        detach=detach,
    )


def report(folder: Place, *others: Place, **options: Any) -> dict[str, Any]:
    """Write the report of a study, or of several, and return it. `options` are the flags."""
    from chessexp.studies.reporting import report_files

    return report_files.report(folder, *others, **options)


def _composed(command: str, config: Any, config_dir: Place | None) -> Any:
    from chessexp.config.compose import compose_config

    if not isinstance(config, Sequence):
        return config
    folder = None if config_dir is None else Path(config_dir)
    return compose_config(_listed(config), name=command, config_dir=folder)


def _listed(overrides: Sequence[str]) -> Sequence[str]:
    if isinstance(overrides, str):
        raise ChessexpError(f"Overrides are a list. Write [{overrides!r}], with one in each item.")
    return overrides

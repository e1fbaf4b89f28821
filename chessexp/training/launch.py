"""`train`: check a config, prepare its data, claim its folder and run it."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from chessexp.config.compose import Config, resolve
from chessexp.datamodules.preparing.prepare import data_folders, ensure_prepared
from chessexp.training import run_folder
from chessexp.training.processes import check_processes, external_rank, run_worker
from chessexp.training.settings import check_settings, world_size


def train(config: Mapping[str, Any] | DictConfig) -> dict[str, Any]:
    """Train the run that the config describes, or continue it, and return its summary.

    The summary is that of `summary.json`, plus `folder`. A finished run is left as it is.
    """
    config = checked(config)
    check_processes(config)
    from chessexp.training.fitting import Training
    from chessexp.training.hardware import hardware_arguments

    hardware_arguments(config)  # a missing GPU is reported before hours of preparing
    folders = ensure_prepared(config["data"])
    settle(config, folders)
    training = Training(config)
    folder = training.folder
    identity = run_folder.identity(config, folders)

    def is_finished() -> bool:
        record = run_folder.check_same_run(folder, identity, training.steps)
        same_length = record is not None and record["steps"] == training.steps
        return same_length and (folder / run_folder.SUMMARY_FILE).exists()

    if external_rank():  # the first rank keeps the folder
        if not is_finished():
            training.fit()
        return {"folder": str(folder)}

    busy = f"Another process is training in {folder}. Wait for it, or set another hydra.run.dir."
    with run_folder.locked(folder / run_folder.LOCK_FILE, busy):
        if is_finished():
            print(f"{folder} is already finished.", file=sys.stderr)
        else:
            run_folder.begin_run(config, identity, training.steps)
            if world_size(config) > 1 and external_rank() is None:
                del training  # the workers load their own
                run_worker(folder / run_folder.CONFIG_FILE)
            else:
                training.fit()
    summary = run_folder.read_versioned(folder / run_folder.SUMMARY_FILE) or {}
    return {**summary, "folder": str(folder)}


def checked(config: Mapping[str, Any] | DictConfig) -> Config:
    """Return the resolved config, after every check that can be made without preparing data."""
    config = resolve(config)
    check_settings(config)
    data_folders(config["data"])
    # Lightning takes seconds to import, so a mistyped key or path is refused before it.
    from chessexp.training.fitting import check_parts
    from chessexp.training.starting_model import adopt_architecture

    adopt_architecture(config)
    check_parts(config)
    return config


def settle(config: Config, folders: Sequence[Path]) -> None:
    """Fill in the data's folders, and the run's name and folder."""
    config["data"]["dir"] = [str(folder.resolve()) for folder in folders]
    run = config["run"]
    run["name"] = run["name"] or config["model"]["name"]
    run["configuration"] = run.get("configuration") or run["name"]
    if run["dir"] is None:
        name = f"{run_folder.folder_name(run['name'])}-{run_folder.settings_hash(config, folders)}"
        run["dir"] = run_folder.OUTPUTS / run_folder.folder_name(run["study"]) / name
    run["dir"] = str(Path(run["dir"]).expanduser().resolve())

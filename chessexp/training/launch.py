"""`train`: check a config, prepare its data, claim its folder and run it."""

import logging
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from chessexp.code_digests import require_imported_as_stored
from chessexp.config.compose import resolve
from chessexp.config.ignored import ignored_settings, refuse_ignored
from chessexp.config.run_config import RunConfig
from chessexp.config.stored import read_versioned
from chessexp.datamodules.preparing.prepare import as_prepared, data_folders, ensure_prepared
from chessexp.errors import ChessexpError
from chessexp.locks import locked
from chessexp.training import run_folder
from chessexp.training.identity import Identity, identify
from chessexp.training.named_files import noting_outputs
from chessexp.training.processes import external_rank, require_processes, run_worker
from chessexp.training.stored_runs import Claim, RunFinder, StoredRun
from chessexp.training.tracking import check_logger

log = logging.getLogger(__name__)

_ASKS_FOR_MUON = {"optim", "optim.name", "optim.momentum"}


def train(config: RunConfig | DictConfig | Mapping[str, Any]) -> dict[str, Any]:
    """Train the run that the config describes, or continue it, and return its summary.

    The summary is that of `summary.json`, plus `folder`. A finished run is left as it is.
    """
    config = check(config if isinstance(config, RunConfig) else RunConfig.of(resolve(config)))
    refuse_ignored(ignored_settings(config))
    from chessexp.training.hardware import on_this_machine

    # A missing GPU is reported before hours of preparing.
    config = config.but(trainer=on_this_machine(config.trainer))
    require_processes(config.trainer)
    config = config.with_data(folders := ensure_prepared(config.data))
    config = config.but(data=as_prepared(config.data, folders))
    if config.trainer.fast_dev_run:
        return _try_out(config)
    if int(os.environ.get("SLURM_RESTART_COUNT", "0")):  # a requeued job continues its own run
        config = config.but(run=config.run.but(reuse=True, fresh=False))
    return _train(config)


def check(config: RunConfig) -> RunConfig:
    """Return the config with its model filled in, after every check that needs no data."""
    data_folders(config.data)
    check_logger(config.logger, config.run.stated)
    # Lightning takes seconds to import, so a mistyped key or path is refused before it.
    from chessexp.models.optimizers import group_weights
    from chessexp.training.starting_model import starting_model
    from chessexp.training.trainer_setup import check_buildable

    config, network = starting_model(config)
    muon_by_default = config.optim.is_muon and not _ASKS_FOR_MUON & config.run.chosen
    if muon_by_default and not group_weights(network).hidden:
        log.info(f"{config.model.name} has no hidden matrices for Muon, so it uses AdamW.")
        config = config.but(optim=config.optim.but(name="adamw", momentum=None))
    check_buildable(config, network)
    return config


def _train(config: RunConfig) -> dict[str, Any]:
    from chessexp.training.fitting import Training

    run, rank, identity = config.run, external_rank(), identify(config)
    require_imported_as_stored(identity.sources)
    if run.fresh and rank is not None:
        raise ChessexpError(
            "The processes of srun or torchrun cannot agree on a fresh folder. "
            "Name a new one with hydra.run.dir in place of run.fresh=true."
        )
    if run.dir is None:
        study = (run_folder.OUTPUTS / run_folder.folder_name(run.study)).resolve()
        finder = RunFinder(study, may_write=not rank)
        folder = finder.choose(run.name or config.model.name, identity, run, any_name=False)
    else:
        folder = Path(run.dir)
    config = _at_stored_rate(config.placed(folder), identity)
    training, folder = Training(config), config.folder
    claim = Claim(folder, identity, training.steps, run.reuse, run.fresh)

    if rank:  # the first rank keeps the folder
        if not claim.is_finished():
            training.fit()
        return {"folder": str(folder)}

    busy = f"Another process is training in {folder}. Wait for it, or set another hydra.run.dir."
    with locked(folder / run_folder.LOCK_FILE, busy):
        if stored := claim.stored():
            stored.adopt_code(identity)
        if claim.is_finished():
            log.info(f"{folder} is already finished.")
        else:
            claim.begin(config)
            with noting_outputs(folder):
                if config.trainer.world_size > 1 and rank is None:
                    del training  # the workers load their own
                    run_worker(folder / run_folder.CONFIG_FILE)
                else:
                    training.fit()
    return {**(read_versioned(folder / run_folder.SUMMARY_FILE) or {}), "folder": str(folder)}


def _at_stored_rate(config: RunConfig, identity: Identity) -> RunConfig:
    folder, rate = config.folder, identity.scratch_lr
    record = run_folder.RunRecord.read(folder)
    if record is None or not StoredRun(folder, record).began_at_scratch_rate(identity):
        return config
    log.info(
        f"{folder} began at optim.lr={rate} and keeps it. In a new folder, fine-tuning takes a "
        "lower rate, which does the model less harm."
    )
    return config.but(optim=config.optim.but(lr=rate))


def _try_out(config: RunConfig) -> dict[str, Any]:
    """Take a few steps in a scratch folder, which could else be mistaken for a result."""
    steps = int(config.trainer.fast_dev_run)
    brief = config.trainer.but(fast_dev_run=False, max_steps=steps, limit_val_batches=steps)
    with tempfile.TemporaryDirectory(prefix="chessexp-fast-dev-run-") as scratch:
        run = config.run.but(dir=scratch, fresh=False)
        summary = _train(config.but(trainer=brief.but(max_epochs=None), logger=None, run=run))
    log.info("trainer.fast_dev_run keeps nothing.")
    return summary | {"folder": None}

"""Checks of what a run relies on: packages, the device, engines, W&B and SLURM."""

import os
import platform
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import chess
import torch

from chessexp.config.trainer import TrainerSettings
from chessexp.datamodules.threads import allowed_cores
from chessexp.errors import ChessexpError
from chessexp.players.engine_players import UciPlayer
from chessexp.players.engines import find_engine
from chessexp.training.cuda import cuda_obstacle
from chessexp.training.doctor.checks import Finding
from chessexp.training.hardware import device_arguments

PACKAGES = ("chessexp", "torch", "lightning", "hydra-core", "wandb", "submitit", "chess", "pyarrow")
SECONDS_TO_REPLY = 10
_SLURM_CONFIGS = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf")


def examine_versions() -> Finding:
    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    listed = ", ".join(f"{name} {number}" for name, number in versions.items())
    return Finding(f"{listed}, on {platform.system()} {platform.machine()}", facts=versions)


def examine_device(trainer: TrainerSettings) -> Finding:
    """Its facts say where the other checks train. Without them, they train on the CPU."""
    cards = range(torch.cuda.device_count() if trainer.accelerator not in ("cpu", "mps") else 0)
    if cards and (obstacle := cuda_obstacle(cards, launch=True)):
        raise ChessexpError(f"The GPU cannot be used: {obstacle}")
    if trainer.accelerator == "auto" and not torch.backends.cuda.is_built() and _has_nvidia_card():
        raise ChessexpError(
            f"nvidia-smi lists a GPU, but torch {torch.__version__} is built without CUDA. "
            "Install a CUDA build of torch."
        )
    chosen = device_arguments(trainer.but(devices=1))
    names = [f"{allowed_cores()} CPU cores ({torch.backends.cpu.get_cpu_capability()})"]
    for card in map(torch.cuda.get_device_properties, cards):
        names.append(f"{card.name} ({card.total_memory / 2**30:.0f} GiB)")
    if trainer.accelerator != "mps" and torch.backends.mps.is_available():
        names.append("Apple's GPU, which trainer.accelerator=mps uses")
    facts = {key: chosen[key] for key in ("accelerator", "precision")} | {"gpus": len(cards)}
    place = f"training on {facts['accelerator']} in {facts['precision']}"
    return Finding(f"{', '.join(names)}; {place}", facts=facts)


def _has_nvidia_card() -> bool:
    return bool(shutil.which("nvidia-smi")) and _ask("nvidia-smi", "-L").stdout.startswith("GPU")


def examine_engine(name: str) -> Finding:
    try:
        path = find_engine(name)
    except ChessexpError as error:
        if "is not installed" not in str(error):  # a variable names it, wrongly
            raise
        return Finding(f"{error} Judging needs it, and training does not.", "skipped")
    with UciPlayer([path], name, timeout=SECONDS_TO_REPLY) as engine:
        move = chess.Board().san(engine.move(chess.Board()))
        return Finding(f"{engine.describe()['engine']} at {path} plays {move}")


def examine_wandb(scratch: Path) -> Finding:
    import wandb

    from chessexp.training.tracking.wandb_mode import (
        NOT_LOGGED_IN,
        checked_settings,
        online_obstacle,
    )

    settings = checked_settings()
    if settings.mode == "disabled":
        return Finding("It is disabled by WANDB_MODE.", "skipped")
    quiet = wandb.Settings(console="off", silent=True)
    with wandb.init(mode="offline", dir=scratch, settings=quiet) as run:
        run.log({"doctor": 1})
    if settings.mode != "online":
        return Finding("It records offline, as it is set to; `chessexp sync` uploads later")
    if (obstacle := online_obstacle()) == NOT_LOGGED_IN:
        return Finding(f"It records offline. Online is untried, as {obstacle}.", "skipped")
    if obstacle:
        raise ChessexpError(
            f"W&B is not usable online: {obstacle}. Check the network, or set WANDB_MODE=offline."
        )
    user = wandb.Api(timeout=SECONDS_TO_REPLY).viewer.username
    return Finding(f"It records offline, and {settings.base_url} knows you as {user}")


def examine_slurm() -> Finding:
    if not all(map(shutil.which, ("sbatch", "squeue", "srun", "sinfo"))):
        return Finding("Its commands are not on PATH; only clusters need them.", "skipped")
    is_stated = "SLURM_CONF" in os.environ or "SLURM_CONF_SERVER" in os.environ
    is_configured = is_stated or any(Path(x, "slurm.conf").exists() for x in _SLURM_CONFIGS)
    # A site's own build may keep its configuration anywhere; a system package does not.
    if not is_configured and Path(str(shutil.which("sinfo"))).resolve() == Path("/usr/bin/sinfo"):
        return Finding("It is installed, with no slurm.conf. Set SLURM_CONF to try it.", "skipped")
    answer = _ask("sinfo", "--noheader", "--format=%P (%a, %D nodes, gres %G)")
    if answer.returncode:
        raise RuntimeError(answer.stderr.strip())
    partitions = answer.stdout.replace("(null)", "none").splitlines()
    return Finding(f"{_ask('sinfo', '--version').stdout.strip()}: {', '.join(partitions[:8])}")


def _ask(*command: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, capture_output=True, text=True, check=False)

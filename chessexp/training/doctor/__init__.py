"""`chessexp doctor`: the checks of a machine, in an order that takes a few minutes."""

import importlib
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from chessexp.config.compose import Composer, load_config
from chessexp.config.training import TrainerSettings
from chessexp.models.registry import ARCHITECTURES
from chessexp.players.engines import FAIRY_STOCKFISH, STOCKFISH
from chessexp.threads import allowed_cores
from chessexp.training.doctor.checks import (
    Check,
    Finding,
    examine_device,
    examine_engine,
    examine_slurm,
    examine_versions,
    examine_wandb,
    run_checks,
)
from chessexp.training.doctor.trials import Trials, examine_speed

MOST_AT_ONCE = 4
_REINSTALL = "Reinstall chessexp's packages."
_DRIVER = "Check nvidia-smi and the build of torch, or set trainer.accelerator=cpu."
_ENGINE = "Run the engine by hand, and reinstall it."
_WANDB = "Run `wandb login --relogin` and check WANDB_BASE_URL, or set WANDB_MODE=offline."
_SLURM = "Run sinfo by hand, and check SLURM_CONF."
_DISK = "Check the free space in TMPDIR."
_COMPILER = "Install a C++ compiler and Python's headers, or leave trainer.compile=false."
_RANKS = "Try GLOO_SOCKET_IFNAME=lo, or NCCL_P2P_DISABLE=1 on GPUs; or keep trainer.devices=1."


def examine(
    overrides: Sequence[str], kinds: Sequence[str], seconds: float, config_dir: Path | None = None
) -> Iterator[tuple[str, Finding]]:
    """Yield the name and finding of each check of these kinds, and of those that they need."""
    deadline = time.monotonic() + seconds
    config = load_config(overrides, config_dir=config_dir)
    with Composer("train", config_dir) as composer:
        configured = composer.loader.get_group_options("model")
    models = [line.removeprefix("model=") for line in overrides if line.startswith("model=")]
    found: dict[str, Finding] = {}

    def run(checks: list[Check], at_once: int) -> Iterator[tuple[str, Finding]]:
        for name, finding in run_checks(checks, at_once=at_once, deadline=deadline):
            found[name] = finding
            yield name, finding

    def after(needed: str, check: Check) -> Check:
        if found[needed].state == "ok":
            return check
        skipped = partial(Finding, f"It needs the check {needed!r} to pass.", "skipped")
        return replace(check, examine=skipped)

    with tempfile.TemporaryDirectory(prefix="chessexp-doctor-", ignore_cleanup_errors=True) as name:
        trials = Trials(Path(name), tuple(overrides), config_dir)
        trains = not {"speed", "train", "compile", "resume", "ranks"}.isdisjoint(kinds)
        wanted = {*kinds, *(("device", "prepare") if trains else ())}
        at_once = min(allowed_cores(), MOST_AT_ONCE)
        yield from run(_surroundings(wanted, trials, config.trainer), at_once)
        if not trains:
            return
        importlib.import_module("chessexp.training.fitting")  # once, for all the forked checks
        trials = replace(trials, **found["device"].facts)
        at_once = at_once if trials.accelerator == "cpu" else 1  # a card may admit one process

        if "speed" in kinds:  # alone, so that nothing slows it
            timed = partial(examine_speed, trials, models[0] if models else "squares")
            yield from run([after("prepare", Check("speed", timed, _DRIVER))], 1)

        names = models or ARCHITECTURES.names()
        if {"train", "compile"}.isdisjoint(kinds):
            names = names[:1] if {"resume", "ranks"} & {*kinds} else []
        eager = []
        for model in names:
            retry = f"`chessexp train model={model} trainer.fast_dev_run=true` shows where."
            check = Check(f"train {model}", partial(trials.train_eagerly, model), retry)
            if model not in configured:
                advice = f"Give --config-dir with a folder that holds model/{model}.yaml."
                check = replace(check, examine=partial(Finding, advice, "skipped"))
            eager.append(after("prepare", check))
        yield from run(eager, at_once)

        later = []
        for model in names[:1]:
            resume = Check("resume", partial(trials.resume, model), _DISK)
            ranks = Check("ranks", partial(trials.two_ranks, model), _RANKS)
            later += [after(f"train {model}", x) for x in (resume, ranks) if x.name in kinds]
        for model in names if "compile" in kinds else ():
            compiled = partial(trials.train_compiled, model)
            check = Check(f"compile {model}", compiled, _COMPILER, timeout=math.inf)
            # The slowest to compile starts first, or it would run on alone at the end.
            later.insert(0 if model == "squares" else len(later), after(f"train {model}", check))
        yield from run(later, at_once)


def _surroundings(wanted: set[str], trials: Trials, trainer: TrainerSettings) -> list[Check]:
    engines = [
        Check(name, partial(examine_engine, name), _ENGINE) for name in (STOCKFISH, FAIRY_STOCKFISH)
    ]
    checks = {
        "versions": [Check("versions", examine_versions, _REINSTALL)],
        "device": [Check("device", partial(examine_device, trainer), _DRIVER, 60)],
        "engines": engines,
        "wandb": [Check("wandb", partial(examine_wandb, trials.scratch), _WANDB, 45)],
        "slurm": [Check("slurm", examine_slurm, _SLURM, 20)],
        "prepare": [Check("prepare", trials.prepare, _DISK)],
    }
    return [check for kind in checks if kind in wanted for check in checks[kind]]

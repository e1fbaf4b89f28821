"""A study as SLURM job arrays: the resources to ask for, submitting, and reading the queue."""

import logging
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from chessexp.config.compose import Composer, Config, resolving
from chessexp.config.training import TrainerSettings
from chessexp.errors import ChessexpError
from chessexp.studies.sweeping.jobs import Job

log = logging.getLogger(__name__)

DEFAULT_ARRAY_SIZE = 1001  # SLURM's own
LONGEST_PAUSE_SECONDS = 30  # between looks at the queue, which the whole cluster shares
_GPU_GRES = re.compile(r"(?P<kind>(?:gres[/:])?gpu(?::(?!\d+$)[^:]+)?)(?::(?P<count>\d+))?")


def is_launcher(composed: DictConfig) -> bool:
    return bool(composed.hydra.launcher._target_.endswith(".SlurmLauncher"))


def require_commands() -> None:
    if not all(map(shutil.which, ("sbatch", "squeue", "srun"))):
        raise ChessexpError(
            "SLURM's commands are not on PATH. Run this on a login node, or drop hydra/launcher."
        )


def submit(jobs: Sequence[Job], composed: DictConfig, composer: Composer) -> None:
    """Submit arrays, of one shape of job each, and note each job's id and log in its folder."""
    from chessexp.studies.sweeping.slurm_launcher import ArrayLauncher

    with resolving():
        settings = cast(Config, OmegaConf.to_container(composed.hydra.launcher, resolve=True))
    del settings["_target_"]
    arrays: dict[tuple[int, int, int], list[Job]] = {}
    for job in jobs:
        arrays.setdefault(job_shape(job), []).append(job)
    size = largest_array() if len(jobs) > 1 else 1
    for (nodes, tasks, gpus), members in arrays.items():
        asked = settings | request((nodes, tasks, gpus), settings)
        parts = [members[start : start + size] for start in range(0, len(members), size)]
        for part in parts:  # SLURM throttles each array by itself, so they share the limit
            share = max(1, settings["array_parallelism"] * len(part) // len(members))
            ArrayLauncher(**asked | {"array_parallelism": share}).submit(part, composed, composer)
        ids = ", ".join(str(part[0].slurm_id).partition("_")[0] for part in parts)
        log.info(
            f"Submitted {len(members)} jobs as {ids}: "
            f"{nodes} nodes each, with {tasks} tasks and {gpus or 'no'} GPUs "
            f"a node, for {settings['timeout_min']} minutes at a time."
        )


def largest_array() -> int:
    """Return how many jobs the cluster takes in one array. 1 if it has turned arrays off."""
    shown = ""
    with suppress(OSError, subprocess.CalledProcessError):  # a site may withhold scontrol
        shown = subprocess.check_output(["scontrol", "show", "config"], text=True)
    limits = re.findall(r"\b(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", shown)
    return max(1, min(map(int, limits), default=DEFAULT_ARRAY_SIZE))


def queue_of(jobs: Sequence[Job]) -> dict[str, str]:
    """Return job id -> state for the user's queue, if any of these jobs may be in it."""
    if not any(job.slurm_id and not job.is_finished for job in jobs) or not shutil.which("squeue"):
        return {}
    command = [
        "squeue",
        "--noheader",
        "--array",
        "--all",
        f"--user={os.getuid()}",
        "--format=%i %T",
    ]
    # Defaults such as SQUEUE_PARTITION would hide jobs, which would then be submitted twice.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise ChessexpError(f"squeue failed: {done.stderr.strip()}. Try again when SLURM answers.")
    return dict(line.split() for line in done.stdout.splitlines())


def wait_for(jobs: Sequence[Job]) -> None:
    log.info("Waiting for SLURM. Ctrl-C or a lost connection leaves the jobs running.")
    shown: dict[str, str] = {}
    started = time.monotonic()
    while True:
        queue = queue_of(jobs)
        for job in jobs:
            if shown.get(job.name) != (state := job.state(queue)):
                shown[job.name] = state
                log.info(f"{job.name}: {state}")
        # A killed job leaves the queue before its lease runs out.
        if not any(
            job.slurm_id in queue or (job.slurm_id and shown[job.name] == "running") for job in jobs
        ):
            return
        time.sleep(min(LONGEST_PAUSE_SECONDS, 1 + (time.monotonic() - started) / 20))


def adopt_resources(config: Config, composed: DictConfig) -> None:
    """Give the trainer the nodes and GPUs that were stated for the launcher."""
    if "trainer" not in config:
        return
    launcher, trainer = composed.hydra.launcher, config["trainer"]
    if not isinstance(trainer["devices"], int) or trainer["devices"] < 1:
        # `auto`, or a list of cards, which an allocation numbers from 0 anyway.
        trainer["devices"] = TrainerSettings.of(trainer).device_count
    gpus = _stated_gpus(launcher)
    counts = [("num_nodes", "nodes", launcher.nodes if launcher.nodes > 1 else None)]
    if launcher.tasks_per_node > 1 and (launcher.gpus_per_task or 1) == 1:
        counts.append(("devices", "tasks_per_node", launcher.tasks_per_node))
    counts += [("devices", name, count) for name, count in gpus.items()]
    settled = set()
    for key, name, count in counts:
        if not count:
            continue
        if trainer[key] != count and (trainer[key] != 1 or key in settled):
            stated = _gres(launcher) if name == "gres" else launcher[name]
            raise ChessexpError(
                f"hydra.launcher.{name}={stated} contradicts trainer.{key}={trainer[key]}. "
                "State it once, and the other follows."
            )
        trainer[key] = count
        settled.add(key)
    if (gpus or _judging_gpus(config)) and trainer["accelerator"] == "auto":
        trainer["accelerator"] = "gpu"  # so that a missing GPU is an error, not a slow run


def job_shape(job: Job) -> tuple[int, int, int]:
    """Return the job's nodes, tasks on each, and GPUs on each, for the stages that remain."""
    for_judging = _judging_gpus(job.config) if "judge" in job.stages else 0
    if "train" not in job.stages or job.is_trained:
        return 1, 1, for_judging
    trainer = TrainerSettings.of(job.config["trainer"])
    for_training = trainer.device_count if trainer.accelerator in ("gpu", "cuda") else 0
    return trainer.num_nodes, trainer.device_count, max(for_training, for_judging)


def request(shape: tuple[int, int, int], launcher: Mapping[str, Any]) -> dict[str, Any]:
    """Return the launcher's settings that ask for this shape, with GPUs of the kind it names."""
    nodes, tasks, gpus = shape
    entries = _gres(launcher).split(",")
    gres = [entry for entry in entries if entry and not _GPU_GRES.fullmatch(entry)]
    card = next(filter(None, map(_GPU_GRES.fullmatch, entries)), None)
    if card and gpus:
        gres.insert(0, f"{card['kind']}:{gpus}")
    additional = launcher["additional_parameters"]
    return {
        "nodes": nodes,
        "tasks_per_node": tasks,
        "gpus_per_node": gpus if gpus and not card else None,
        # It would show each task only its own card, and Lightning and NCCL need to see them all.
        "gpus_per_task": None,
        "gres": ",".join(gres) or None,
        "additional_parameters": {key: additional[key] for key in additional if key != "gres"},
        **({} if gpus else {"cpus_per_gpu": None, "mem_per_gpu": None}),
    }


def _stated_gpus(launcher: DictConfig) -> dict[str, int | None]:
    """Return the GPUs on a node by each key that asks for some. None leaves it to the trainer."""
    stated: dict[str, int | None] = {}
    if launcher.gpus_per_node:
        stated["gpus_per_node"] = launcher.gpus_per_node
    if each := launcher.gpus_per_task:
        stated["gpus_per_task"] = each * launcher.tasks_per_node if each > 1 else None
    cards = list(filter(None, map(_GPU_GRES.fullmatch, _gres(launcher).split(","))))
    if len(cards) > 1:
        raise ChessexpError(f"hydra.launcher.gres={_gres(launcher)} names GPUs twice. Keep one.")
    if cards and (count := int(cards[0]["count"] or 1)):
        stated["gres"] = count
    return stated


def _gres(launcher: Mapping[str, Any] | DictConfig) -> str:
    return str(launcher["gres"] or launcher["additional_parameters"].get("gres") or "")


def _judging_gpus(config: Config) -> int:
    judge = config.get("judge") or {}
    card = re.fullmatch(r"cuda(?::(\d+))?", str(judge.get("device")))
    return int(card[1] or 0) + 1 if card and judge.get("stages") else 0

"""The nodes, tasks and GPUs that a job asks SLURM for. Each GPU gets a task of its own."""

import re
from collections.abc import Mapping
from typing import Any

from omegaconf import DictConfig

from chessexp.config.compose import Config
from chessexp.config.trainer import TrainerSettings
from chessexp.errors import ChessexpError
from chessexp.studies.sweeping.jobs import Job

_GPU_GRES = re.compile(r"(?P<kind>(?:gres[/:])?gpu(?::(?!\d+$)[^:]+)?)(?::(?P<count>\d+))?")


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


def resources(job: Job, launcher: Mapping[str, Any]) -> tuple[int, int, int | None]:
    """Return the job's `nodes`, `tasks_per_node` and `gpus_per_node` for the launcher."""
    asked = request(job_shape(job), launcher)
    return asked["nodes"], asked["tasks_per_node"], asked["gpus_per_node"]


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

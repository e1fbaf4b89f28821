"""What makes two runs the same run: the settings and the code that decide their weights."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from chessexp.caching import digest
from chessexp.config.run_config import RUN_FOLDER, RunConfig, replace_text
from chessexp.config.section import TARGET, flatten

# Every other setting decides the weights, so a key that is added later counts until it is listed.
PASSING_KEYS = {
    **dict.fromkeys(("run", "logger", "judge", "checkpoint"), True),
    "size": True,  # through `model`
    "budget": True,  # through the length
    **dict.fromkeys(("init_from", "ckpt_path"), True),  # by their content
    "callbacks": True,  # see `steering_callbacks`
    "trainer": {
        *("max_steps", "max_epochs"),  # through the length
        *("accelerator", "devices", "num_nodes", "strategy", "threads", "compile"),
        *("accumulate_grad_batches", "deterministic", "benchmark", "inference_mode"),
        *("val_check_interval", "check_val_every_n_epoch", "limit_val_batches"),
        *("num_sanity_val_steps", "log_every_n_steps", "enable_progress_bar"),
        *("enable_model_summary", "detect_anomaly", "profiler"),
    },
}
DECIDING_DATA_KEYS = ("filter", "mix", "batch_size", "shuffle_window")  # the rest: by its rows
DATA_ROWS = "data rows"
CONTENT_KEYS = (DATA_ROWS, "init_from", "ckpt_path")  # files count by their content, not their path

WATCHES_ONLY = "watches_only"  # a user's promise, among a callback's settings
_LIGHTNINGS_WATCHERS = (
    *("ModelCheckpoint", "LearningRateMonitor", "DeviceStatsMonitor", "ThroughputMonitor"),
    *("ModelSummary", "RichModelSummary", "TQDMProgressBar", "RichProgressBar"),
)


@dataclass(frozen=True)
class Identity:
    settings: dict[str, Any]  # under dotted keys, apart from the length
    length: dict[str, float]
    code: dict[str, str]  # module -> digest
    # The rest serves to compare it with a run of the first release.
    model_defaults: Mapping[str, Any] = field(default_factory=dict, compare=False)
    as_first_released: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # Whether that release's optimiser, which knew only `Block`, obeyed these settings.
    fits_first_release: bool = field(default=True, compare=False)
    # The default rate that fine-tuning lowered. Earlier releases began such runs at it.
    scratch_lr: float | None = field(default=None, compare=False)

    @property
    def hash(self) -> str:
        text = json.dumps([self.settings, self.length, self.code], sort_keys=True)
        return digest(json.dumps(json.loads(text, parse_int=float)).encode())  # 2 is 2.0


def deciding_settings(config: RunConfig, model_defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that can change the weights, where they are not at their default.

    Leaving defaults out lets a later release add a key without disowning the runs before it.
    """
    settings = config.model_dump(mode="json", exclude=PASSING_KEYS, exclude_defaults=True)  # type: ignore[arg-type]
    data = settings.get("data", {})
    settings["data"] = {key: data[key] for key in DECIDING_DATA_KEYS if key in data}
    settings["model"] = {
        key: value
        for key, value in settings["model"].items()
        if key not in model_defaults or value != model_defaults[key]
    }
    if steers_by_metrics(config):
        steering = steering_callbacks(config.callbacks)
        monitored = [str(own.get("monitor") or "val/") for own in steering]
        needs_watchers = not all(name.startswith(("val/", "train/")) for name in monitored)
        settings["callbacks"] = {
            name: own
            for name, own in config.callbacks.items()
            if own in steering or (own and needs_watchers)
        }
        trainer = config.trainer
        # As text, since 1 and 1.0 mean different amounts.
        settings["validation"] = (
            f"every {trainer.val_check_interval} steps or {trainer.check_val_every_n_epoch} "
            f"epochs, on {trainer.limit_val_batches} batches of "
            f"{config.data.max_validation_positions} positions"
        )
    return dict(replace_text(flatten(settings), config.folder_as_written, RUN_FOLDER))


def first_released_settings(config: RunConfig) -> dict[str, Any]:
    """Return the settings as the first release recorded them, for a folder that has no config."""
    wanted: Any = {"seed": True, "model": True, "optim": True, "data": set(DECIDING_DATA_KEYS)}
    flat = flatten(config.model_dump(mode="json", include=wanted))
    return {key: value for key, value in flat.items() if value is not None and value is not False}


def steering_callbacks(callbacks: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the settings of the callbacks that may change the weights, or end the run."""
    return [own for own in callbacks.values() if own and not _only_watches(own)]


def steers_by_metrics(config: RunConfig) -> bool:
    """Tell whether the weights may depend on what is measured, and when."""
    return bool(steering_callbacks(config.callbacks)) or _waits_for_plateau(config)


def reads_validation(config: RunConfig) -> bool:
    """Tell whether a callback or the schedule could not work without validation games."""
    monitored = (str(own.get("monitor")) for own in config.callbacks.values() if own)
    return any(name.startswith("val/") for name in monitored) or _waits_for_plateau(config)


def _waits_for_plateau(config: RunConfig) -> bool:
    return "Plateau" in (config.optim.scheduler or {}).get(TARGET, "")


def _only_watches(callback: Mapping[str, Any]) -> bool:
    package, name = callback[TARGET].partition(".")[0], callback[TARGET].rpartition(".")[2]
    is_lightnings = package in ("lightning", "pytorch_lightning") and name in _LIGHTNINGS_WATCHERS
    return callback.get(WATCHES_ONLY) is True or package == "chessexp" or is_lightnings


def differences(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Return a phrase for each setting that differs, the most telling first.

    >>> differences({"seed": 2, "model.name": "encoder"}, {"model.name": "decoder"})
    ['model.name was "encoder" and is now "decoder"', 'seed was 2 and is now unset']
    """
    before, after = ({key: [side[key]] for key in side} for side in (earlier, now))
    keys = [key for key in {**earlier, **now} if before.get(key) != after.get(key)]
    keys.sort(key=lambda key: not key.endswith((".name", TARGET)))

    def shown(side: Mapping[str, Any], key: str) -> str:
        return json.dumps(side[key]) if key in side else "unset"

    return [f"{key} was {shown(earlier, key)} and is now {shown(now, key)}" for key in keys]

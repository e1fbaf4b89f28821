"""Watching a metric: keeping the best validated model, and refusing a name that is never logged."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer

from chessexp.config.run_config import CheckpointSettings
from chessexp.errors import ChessexpError, did_you_mean
from chessexp.evaluation.measures import find_metric
from chessexp.evaluation.metrics import ON_REQUEST, VALIDATION_METRICS

BEST_MODEL_FILE = "best.safetensors"


def monitor_sign(settings: CheckpointSettings) -> int:
    """Return 1 if the best model has the highest `checkpoint.monitor`, and -1 if the lowest."""
    if settings.mode or settings.monitor is None:
        return -1 if settings.mode == "min" else 1
    if (metric := find_metric(settings.monitor)) is None:
        hint = did_you_mean(settings.monitor, VALIDATION_METRICS | ON_REQUEST)
        raise ChessexpError(
            f"checkpoint.monitor is {settings.monitor}, and it is not known whether more or less "
            f"of that is better. Set checkpoint.mode to max or min. {hint}".strip()
        )
    return 1 if metric.higher_is_better else -1


class KnownMonitors(Callback):
    """Says in one line what `EarlyStopping` says in a traceback, and `ModelCheckpoint` may not."""

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.sanity_checking:
            return
        known = {*trainer.callback_metrics, *pl_module.latest_metrics}
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            name = getattr(callback, "monitor", None)
            if name and name not in known and getattr(callback, "strict", True):
                raise ChessexpError(
                    f"{type(callback).__name__} monitors {name}, which was not logged by step "
                    f"{trainer.global_step}. {did_you_mean(name, known)} "
                    f"These were: {', '.join(sorted(known))}."
                )


class BestModel(Callback):
    """Calls `save` after each validation at which `checkpoint.monitor` is at its best so far."""

    def __init__(self, settings: CheckpointSettings, save: Callable[[], None]) -> None:
        self.monitor, self.save = settings.monitor, save
        self.sign = monitor_sign(settings)
        self.result: dict[str, Any] | None = None

    def state_dict(self) -> dict[str, Any]:
        return {"result": self.result}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        result = state_dict["result"]
        self.result = result if result and result["metric"] == self.monitor else None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if not Path(trainer.default_root_dir, BEST_MODEL_FILE).exists():  # another run's checkpoint
            self.result = None

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.monitor is None or trainer.sanity_checking or not trainer.is_global_zero:
            return
        value = float({**trainer.callback_metrics, **pl_module.latest_metrics}[self.monitor])
        if self.result is None or self.sign * value > self.sign * self.result["value"]:
            self.save()
            self.result = {"metric": self.monitor, "value": value, "step": trainer.global_step}

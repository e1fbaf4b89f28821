"""Watching a metric: keeping the best validated model, and refusing a name that is never logged."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer

from chessexp.config.run_config import CheckpointSettings
from chessexp.errors import ChessexpError, did_you_mean

BEST_MODEL_FILE = "best.safetensors"
_LOWER_IS_BETTER = ("loss", "rank", "illegal_rate")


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
        is_a_cost = (settings.monitor or "").endswith(_LOWER_IS_BETTER)
        self.sign = -1 if (settings.mode or ("min" if is_a_cost else "max")) == "min" else 1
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

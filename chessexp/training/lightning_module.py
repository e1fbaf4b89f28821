"""The `LightningModule` that trains and validates every architecture, and its datamodule."""

import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from chessexp.config.data import DataSettings
from chessexp.config.training import OptimSettings, TrainerSettings, batches_of
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.errors import ChessexpError
from chessexp.models.interface import (
    GRADIENT_NORM,
    HELD_OUT_METRICS,
    held_out_sums,
    loader_arguments,
    loss_parts,
)
from chessexp.models.optimizers import WeightGroups, build_optimizer, build_scheduler, stored_groups
from chessexp.notation.batches import Batch


class Diverged(ChessexpError):
    def __init__(self, message: str, step: int) -> None:
        super().__init__(message)
        self.step = step


class ChessModule(LightningModule):
    """A training step never waits for the device: sums stay there until someone asks for them."""

    def __init__(
        self,
        network: nn.Module,
        optim: OptimSettings,
        *,
        total_steps: int,
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__()
        self.network: Any = network
        self.settings = optim
        self.total_steps = total_steps
        self.batch_size = batch_size  # over all ranks and micro-batches
        self.seed = seed
        self.latest_metrics: dict[str, float] = {}
        self.validated_step: int | None = None
        self.has_stepped = False  # False after a micro-batch that only accumulated its gradient
        # Since the last `log_training`: the sums of the loss's parts and the gradient's norm.
        self._sums: dict[str, Tensor] = {}
        self._summed_steps = 0
        self._groups: WeightGroups | None = None  # a checkpoint's, when resuming

    @property
    def positions_seen(self) -> int:
        return self.global_step * self.batch_size

    def record(self, metrics: Mapping[str, float]) -> None:
        """Log scalars for the loggers, the callbacks and the summary. No rank waits."""
        values = {name: float(value) for name, value in metrics.items()}
        self._write(values)
        self.log_dict(values, logger=False, batch_size=1, rank_zero_only=True)

    def _write(self, values: dict[str, float]) -> None:
        # Not through `self.log`, whose step is one behind and whose rows follow its own interval.
        self.latest_metrics.update(values)
        for logger in self.loggers:
            logger.log_metrics(values, step=self.global_step)

    def configure_optimizers(self) -> Any:
        # A fused optimiser unscales fp16 gradients itself, too late for clipping.
        fused = not self._scales_gradients
        optimizer = build_optimizer(self.network, self.settings, fused=fused, groups=self._groups)
        scheduler = build_scheduler(optimizer, self.settings, self.total_steps)
        if isinstance(scheduler, ReduceLROnPlateau):  # it steps in `on_validation_epoch_end`
            never = {"interval": "epoch", "frequency": sys.maxsize, "monitor": "val/loss"}
            return [optimizer], [{"scheduler": scheduler, **never}]
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        micro_batches = self.trainer.accumulate_grad_batches
        self.has_stepped = False
        self._seed_step(batch_index % micro_batches)
        parts = loss_parts(self.network, batch)
        for name, value in parts.items():
            self._add(name, value.detach() / micro_batches)
            self.log(f"train/{name}", value.detach(), logger=False, batch_size=1)
        return parts["loss"]

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """`trainer.gradient_clip_val` takes the place of `optim.clip_norm`."""
        weights = list(self.network.parameters())
        limit = self.settings.clip_norm if gradient_clip_val is None else gradient_clip_val
        by_value = gradient_clip_algorithm == "value"
        norm = nn.utils.clip_grad_norm_(weights, limit if limit and not by_value else math.inf)
        if limit and by_value:
            nn.utils.clip_grad_value_(weights, limit)
        self.has_stepped = True
        self._summed_steps += 1
        if self._scales_gradients:  # an overflow is routine there, and its step is skipped
            norm = norm.nan_to_num(0, 0)
        self._add(GRADIENT_NORM, norm)
        # Reading a CPU's tensor waits for nothing, and all ranks have the same gradient.
        if norm.is_cpu and not np.isfinite(norm.numpy()):
            raise self._diverged(self.global_step + 1)

    def log_training(self, **more: float) -> None:
        """Record the means since the last call. Every rank must call it."""
        means = {name: total / self._summed_steps for name, total in self._totals().items()}
        self._sums, self._summed_steps = {}, 0
        more |= {GRADIENT_NORM: means.pop(GRADIENT_NORM)}
        more |= {"lr": self.trainer.optimizers[0].param_groups[0]["lr"]}
        self._write({f"train/{name}": value for name, value in means.items()})
        self.record({f"train/{name}": value for name, value in more.items()})

    def _totals(self) -> dict[str, float]:
        """Return the sums over all ranks, or stop the run on all if training has diverged."""
        if not self._sums:
            return {}
        stacked = torch.stack([total.to(self.device) for total in self._sums.values()])
        totals = self.trainer.strategy.reduce(stacked, reduce_op="mean").tolist()
        named = dict(zip(self._sums, totals, strict=True))
        if not math.isfinite(named["loss"] + named.get(GRADIENT_NORM, 0)):
            raise self._diverged(self.global_step)
        return named

    def _add(self, name: str, value: Tensor) -> None:
        self._sums[name] = value.float() + self._sums.get(name, 0)

    @property
    def _scales_gradients(self) -> bool:
        return getattr(self.trainer.precision_plugin, "scaler", None) is not None

    def on_validation_start(self) -> None:
        self._held_out = torch.zeros(1 + len(HELD_OUT_METRICS), device=self.device)

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        self._held_out += held_out_sums(self.network, batch)

    def on_validation_epoch_end(self) -> None:
        if self.trainer.sanity_checking:
            return
        # Sums, not means: ranks hold different numbers of positions.
        count, *sums = self.trainer.strategy.reduce(self._held_out, reduce_op="sum").tolist()
        if not np.isfinite(sums).all():
            raise self._diverged(self.global_step)
        means = {f"val/{n}": total / count for n, total in zip(HELD_OUT_METRICS, sums, strict=True)}
        if not hasattr(self.network, "best_guess"):
            del means["val/illegal_rate"]
        self.record({**means, "val/positions": count})
        self.validated_step = self.global_step
        # Here and not after the callbacks, so that this step's checkpoint has its effect.
        for schedule in self.trainer.lr_scheduler_configs:
            if isinstance(schedule.scheduler, ReduceLROnPlateau):
                schedule.scheduler.step(means["val/loss"])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        totals = self._totals()
        if not all(parameter.isfinite().all() for parameter in self.network.parameters()):
            raise self._diverged(self.global_step)
        checkpoint["progress"] = {
            "sums": [totals.pop("loss", 0.0), totals.pop(GRADIENT_NORM, 0.0)],
            "parts": totals,
            "summed_steps": self._summed_steps,
            "latest_metrics": dict(self.latest_metrics),
            "validated_step": self.validated_step,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        progress = checkpoint["progress"]
        totals = dict(zip(("loss", GRADIENT_NORM), progress["sums"], strict=True))
        self._sums = {k: torch.tensor(v) for k, v in (totals | progress["parts"]).items()}
        self._summed_steps = progress["summed_steps"]
        self.latest_metrics = progress["latest_metrics"]
        self.validated_step = progress["validated_step"]
        self._groups = stored_groups(self.network, checkpoint["optimizer_states"][0])
        # Lightning counts micro-batches, and a run may resume with another number per step.
        micro_batches = checkpoint["global_step"] * self.trainer.accumulate_grad_batches
        counters = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
        for counts in (counters["total"], counters["current"]):
            shift = micro_batches - counts["ready"]
            counts.update({stage: count + shift for stage, count in counts.items()})

    def _seed_step(self, micro_batch: int) -> None:
        """Make dropout depend on the step alone, whatever a resume or a callback did before it."""
        place = self.global_rank * self.trainer.accumulate_grad_batches + micro_batch
        entropy = np.random.SeedSequence([self.seed, self.global_step, place])
        seed = int(entropy.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def _diverged(self, step: int) -> Diverged:
        return Diverged(
            f"Training diverged: the loss or the weights are not finite by step {step}. Earlier "
            f"checkpoints are kept. Lower optim.lr (now {self.settings.lr}) or lengthen "
            "optim.warmup_steps.",
            step,
        )


def data_dirs(data: DataSettings) -> list[Path]:
    return [Path(name) for name in ([data.dir] if isinstance(data.dir, str) else data.dir or [])]


class RunData(PositionsDataModule):
    """A step's batch is the same however many ranks and micro-batches it is split into."""

    def __init__(
        self,
        data: DataSettings,
        trainer: TrainerSettings,
        seed: int,
        network: nn.Module,
        needs_validation: bool = True,
    ) -> None:
        wanted = loader_arguments(network)
        super().__init__(data_dirs(data), data, seed, needs_validation=needs_validation, **wanted)
        self.settings = trainer
        self.micro_batches = trainer.accumulate_grad_batches

    def validation_limit(self) -> float:
        """Return Lightning's `limit_val_batches`, which counts micro-batches."""
        limit = self.settings.limit_val_batches if self.validation_positions else 0
        if limit is None:
            return 1.0
        if isinstance(limit, int) or not limit:
            return int(limit) * self.micro_batches
        return batches_of(
            limit, -(-self.validation_positions * self.micro_batches // self.batch_size)
        )

    def _stream(self) -> Iterator[Batch]:
        assert self.trainer is not None
        step, self.batches_consumed = self.trainer.global_step, 0
        if not self.settings.overfit_batches:
            self.batches_consumed = step
            return super()._stream()
        few = self.settings.epoch_steps(self.steps_per_epoch) * self.micro_batches
        repeated = itertools.cycle(itertools.islice(super()._stream(), few))
        return itertools.islice(repeated, step * self.micro_batches, None)

"""The one `LightningModule` that trains and validates every architecture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from chessexp.errors import ChessexpError
from chessexp.models.optimizers import build_optimizer, build_scheduler
from chessexp.notation.batches import Batch
from chessexp.notation.moves import NO_MOVE

HELD_OUT_METRICS = ("loss", "top1", "top3", "illegal_rate")


class ChessModule(LightningModule):
    """A training step never waits for the device: sums stay there until someone asks for them."""

    def __init__(
        self,
        network: nn.Module,
        optim: Mapping[str, Any],
        *,
        total_steps: int,
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__()
        self.network: Any = network
        self.optim = dict(optim)
        self.total_steps = total_steps
        self.batch_size = batch_size  # over all ranks
        self.seed = seed
        self.latest_metrics: dict[str, float] = {}
        self.validated_step: int | None = None
        # Since the last `log_training`: the sums of loss and gradient norm, and the steps.
        self._sums = torch.zeros(2)
        self._summed_steps = 0

    @property
    def positions_seen(self) -> int:
        return self.global_step * self.batch_size

    def record(self, metrics: Mapping[str, float]) -> None:
        """Log scalars at the current step, and keep them for the summary. No rank waits."""
        values = {name: float(value) for name, value in metrics.items()}
        self.latest_metrics.update(values)
        for logger in self.loggers:
            logger.log_metrics(values, step=self.global_step)

    def configure_optimizers(self) -> Any:
        optimizer = build_optimizer(self.network, self.optim)
        scheduler = build_scheduler(optimizer, self.optim, self.total_steps)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def on_train_start(self) -> None:
        self._sums = self._sums.to(self.device)

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        self._seed_step()
        loss: Tensor = self.network.loss(batch.positions, batch.targets)
        self._sums[0].add_(loss.detach())
        self._summed_steps += 1
        return loss

    def configure_gradient_clipping(self, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        limit = self.optim.get("clip_norm") or float("inf")
        self._sums[1].add_(nn.utils.clip_grad_norm_(self.network.parameters(), limit))

    def log_training(self, **more: float) -> None:
        """Record the means since the last call. Every rank must call it."""
        loss, gradient_norm = (total / self._summed_steps for total in self.finite_sums())
        self._sums.zero_()
        self._summed_steps = 0
        learning_rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        metrics = {"loss": loss, "gradient_norm": gradient_norm, "lr": learning_rate, **more}
        self.record({f"train/{name}": value for name, value in metrics.items()})

    def finite_sums(self) -> list[float]:
        """Return the sums over all ranks, or stop the run on all if training has diverged."""
        sums = self.trainer.strategy.reduce(self._sums.clone(), reduce_op="mean").tolist()
        if not np.isfinite(sums).all():
            raise self._diverged()
        return list(sums)

    def on_validation_start(self) -> None:
        self._held_out = torch.zeros(1 + len(HELD_OUT_METRICS), device=self.device)

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        self._held_out += held_out_sums(self.network, batch)

    def on_validation_epoch_end(self) -> None:
        # Sums, not means: ranks hold different numbers of positions.
        count, *sums = self.trainer.strategy.reduce(self._held_out, reduce_op="sum").tolist()
        if not np.isfinite(sums).all():
            raise self._diverged()
        means = {f"val/{n}": total / count for n, total in zip(HELD_OUT_METRICS, sums, strict=True)}
        if not hasattr(self.network, "best_guess"):
            del means["val/illegal_rate"]
        self.record({**means, "val/positions": count})
        self.validated_step = self.global_step

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        sums = self.finite_sums()
        if not all(parameter.isfinite().all() for parameter in self.network.parameters()):
            raise self._diverged()
        checkpoint["progress"] = {
            "sums": sums,
            "summed_steps": self._summed_steps,
            "latest_metrics": dict(self.latest_metrics),
            "validated_step": self.validated_step,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        progress = checkpoint["progress"]
        self._sums = torch.tensor(progress["sums"])
        self._summed_steps = progress["summed_steps"]
        self.latest_metrics = progress["latest_metrics"]
        self.validated_step = progress["validated_step"]

    def _seed_step(self) -> None:
        """Make dropout depend on the step alone, whatever a resume or a callback did before it."""
        entropy = np.random.SeedSequence([self.seed, self.global_step, self.global_rank])
        seed = int(entropy.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _diverged(self) -> ChessexpError:
        return ChessexpError(
            f"Training diverged: the loss or the weights are not finite by step "
            f"{self.global_step}. Earlier checkpoints are kept. Lower optim.lr "
            f"(now {self.optim.get('lr')}) or lengthen optim.warmup_steps."
        )


def held_out_sums(network: Any, batch: Batch) -> Tensor:
    """Return the number of positions, then the sum over them of each of `HELD_OUT_METRICS`."""
    legal_moves = batch.legal_moves
    assert legal_moves is not None
    log_probs = network.log_probs(batch.positions, legal_moves).float()  # (B, L)
    played = (legal_moves == batch.targets.move[:, None]).int().argmax(1, keepdim=True)  # (B, 1)
    # Ties go to the earlier move, so that a uniform policy is not right every time.
    order = log_probs.argsort(dim=1, descending=True, stable=True)
    rank = (order == played).int().argmax(1)
    illegal = torch.zeros_like(rank)
    if hasattr(network, "best_guess"):
        guess = network.best_guess(batch.positions)[:, None]
        illegal = ~((legal_moves == guess) & (legal_moves != NO_MOVE)).any(1)
    columns = (torch.ones_like(rank), -log_probs.gather(1, played), rank < 1, rank < 3, illegal)
    return torch.stack([column.float().sum() for column in columns])

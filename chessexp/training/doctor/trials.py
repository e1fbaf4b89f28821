"""Checks that really train: a few steps of `train`, compared with another run of the same."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from chessexp.config.compose import compose_config, load_config
from chessexp.config.stored import read_versioned
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.errors import ChessexpError
from chessexp.models.model_file import load_model
from chessexp.training.doctor.checks import Finding
from chessexp.training.launch import train
from chessexp.training.run_folder import SUMMARY_FILE
from chessexp.training.starting_model import first_network

GAMES, STEPS, CHECKPOINT_STEP = 600, 12, 6
# Rounding, and each device's own random numbers, stay well within these. A wrong kernel does not.
LEAST_COSINE, MOST_LOSS_GAP = 0.5, 0.1
ON_THE_CPU = ("trainer.accelerator=cpu", "trainer.precision=32-true")
_QUIET = ("optim=muon", "logger=csv", "trainer.enable_progress_bar=false")
_BRIEF = (
    *("size.layers=1", "data.batch_size=32", "data.max_validation_positions=256"),
    *(f"trainer.max_steps={STEPS}", f"checkpoint.every_steps={CHECKPOINT_STEP}"),
    *("optim.warmup_steps=2", "trainer.threads=1"),
)


class Kill(Callback):
    """Ends the process between two checkpoints, as a failing node would."""

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step > CHECKPOINT_STEP + 1:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


@dataclass(frozen=True)
class Trials:
    """The runs of one examination. Each has a folder in `scratch`, where later ones find it."""

    scratch: Path
    overrides: tuple[str, ...]  # the user's
    config_dir: Path | None
    accelerator: str = "cpu"
    precision: str = "32-true"
    gpus: int = 0

    def prepare(self) -> Finding:
        data = {"source": SAMPLE_PATH, "dir": self.scratch / "data", "min_elo": 0}
        manifest = read_manifest(*ensure_prepared(data | {"max_games": GAMES}))
        return Finding(f"{manifest.games_kept} games gave {manifest.positions:,} positions")

    def train_eagerly(self, model: str) -> Finding:
        summary = self.train(f"{model}-eager", *self._brief(model))
        done = f"{STEPS} steps on {summary['accelerator']} in {summary['precision']}"
        if (self.accelerator, self.precision) == ("cpu", "32-true"):
            return Finding(f"{done}, to a loss of {summary['metrics']['val/loss']:.3f}")
        self.train(f"{model}-cpu", *self._brief(model), *ON_THE_CPU)
        remedy = "Try trainer.precision=32-true, and then another build of torch."
        return self._compare(model, "eager", "cpu", f"{done}, against the CPU in fp32", remedy)

    def train_compiled(self, model: str) -> Finding:
        if torch._dynamo.config.disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1":
            return Finding("A TORCH variable turns compiling off. Unset it to try.", "skipped")
        self.train(f"{model}-compiled", *self._brief(model), "trainer.compile=true")
        remedy = "Leave trainer.compile=false."
        return self._compare(model, "compiled", "eager", "compiled, against eager", remedy)

    def resume(self, model: str) -> Finding:
        name, brief = f"{model}-resumed", self._brief(model)
        kill = f"+callbacks.kill={{_target_:{__name__}.{Kill.__name__},watches_only:true}}"
        ended = self._command(name, *brief, kill)
        if not any((self.scratch / name).glob("checkpoints/*.ckpt")):
            raise RuntimeError(f"the run left no checkpoint: {_last_line(ended)}")
        step = self.train(name, *brief)["resumed_from_step"]
        if step != CHECKPOINT_STEP:
            raise RuntimeError(f"the run resumed from step {step}, and not {CHECKPOINT_STEP}")
        what = f"killed, and resumed from step {step}, against an unbroken run"
        remedy = "Check the disk that holds the runs."
        is_exact = self.accelerator == "cpu"  # a GPU sums in no fixed order
        return self._compare(model, "resumed", "eager", what, remedy, is_exact)

    def two_ranks(self, model: str) -> Finding:
        place = () if self.gpus > 1 or self.accelerator == "cpu" else ON_THE_CPU
        ended = self._command(f"{model}-ranks", *self._brief(model), *place, "trainer.devices=2")
        if ended.returncode:
            raise RuntimeError(_last_line(ended))
        what = f"{'two GPUs' if self.gpus > 1 else 'two CPU processes'}, against one device"
        return self._compare(model, "ranks", "eager", what, "Leave trainer.devices=1.")

    def train(self, name: str, *overrides: str) -> dict[str, Any]:
        return train(compose_config(self.lines(name, *overrides), config_dir=self.config_dir))

    def lines(self, name: str, *overrides: str) -> list[str]:
        """Return a run's overrides. Of two for one key, the later holds."""
        place = f"trainer.accelerator={self.accelerator}", f"trainer.precision={self.precision}"
        data = f"data.dir={self.scratch / 'data'}", "data.source=null", "data.min_elo=0"
        lines = [*_QUIET, *self.overrides, "trainer.devices=1", *place, *overrides, *data]
        lines.append(f"hydra.run.dir={self.scratch / name}")
        return list({line.partition("=")[0]: line for line in lines}.values())

    def _brief(self, model: str) -> tuple[str, ...]:
        return f"model={model}", *_BRIEF, "trainer.compile=false"

    def _command(self, name: str, *overrides: str) -> "subprocess.CompletedProcess[str]":
        own = ["--config-dir", str(self.config_dir)] if self.config_dir else []
        command = [sys.executable, "-P", "-m", "chessexp", "train", *own]
        return subprocess.run(
            [*command, *self.lines(name, *overrides)], capture_output=True, text=True, check=False
        )

    def _compare(
        self, model: str, run: str, other: str, what: str, remedy: str, is_exact: bool = False
    ) -> Finding:
        """Compare what two runs learnt: the direction in which the weights moved, and the loss."""
        config = load_config(self.lines(run, *self._brief(model)), config_dir=self.config_dir)
        start = _weights(first_network(config.model.to_dict(), None, config.seed))
        folders = [self.scratch / f"{model}-{name}" for name in (run, other)]
        first, second = (_weights(load_model(folder).network) - start for folder in folders)
        losses = [(read_versioned(x / SUMMARY_FILE) or {})["metrics"]["val/loss"] for x in folders]
        if first.any() and torch.equal(first, second):
            return Finding(f"{what}: the same weights")
        cosine = torch.cosine_similarity(first, second, dim=0).item()
        detail = (
            f"{what}: updates agree to {cosine:.3f}, losses {losses[0]:.3f} and {losses[1]:.3f}"
        )
        if is_exact or not (cosine >= LEAST_COSINE and abs(losses[0] - losses[1]) <= MOST_LOSS_GAP):
            raise ChessexpError(f"The runs differ ({detail}). {remedy}")
        return Finding(detail)


def _weights(network: torch.nn.Module) -> torch.Tensor:
    return torch.cat([weight.detach().double().flatten() for weight in network.parameters()])


def _last_line(ended: "subprocess.CompletedProcess[str]") -> str:
    """Return the last error that a command printed, from a rank if its parent only points there."""
    lines = ended.stderr.splitlines() or [f"status {ended.returncode}"]
    return next((line for line in reversed(lines) if "Error: " in line), lines[-1])

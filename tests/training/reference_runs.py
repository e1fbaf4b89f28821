"""Short seeded runs whose losses and batches define a training version.

`python -m tests.training.reference_runs FILE` writes their results, for a new version.
"""

import csv
import hashlib
import json
import sys
import tempfile
from pathlib import Path
from typing import ClassVar

import torch
from lightning.pytorch import Callback

from chessexp.config.compose import load_config
from chessexp.training.launch import train

# Prepared once, so that a change to reading PGN does not move the references.
SETS = Path(__file__).parent.parent / "golden" / "sets"
COMMON = [
    "optim=adamw",
    *("size.width=16", "size.layers=2", "size.heads=2", "logger=csv", "data.batch_size=32"),
    *("trainer.max_steps=5", "trainer.log_every_n_steps=1", "optim.lr=0.02", "seed=3"),
    *("trainer.accelerator=cpu", "trainer.precision=32-true", "trainer.enable_progress_bar=false"),
    *(f"data.dir={SETS / 'first'}", "data.max_validation_positions=60", "checkpoint.monitor=null"),
    "+callbacks.record={_target_:tests.training.reference_runs.RecordBatches,watches_only:true}",
]
# Each also takes another way through the loader. Dropout stays off: its masks depend on the CPU.
CASES = {
    "encoder": ["model=encoder"],
    "encoder-conditional": ["model=encoder", "model.head=conditional", "data/filter=winner_only"],
    "encoder-bound": [
        *("model=encoder", "model.bind_squares=true", "optim=muon"),
        *("data.filter.min_elo=1500", "data.filter.min_ply=4", "data.filter.max_duplicates=1"),
    ],
    "decoder": ["model=decoder", "optim=muon", "data.shuffle_window=500"],
    "decoder-bound": [
        *("model=decoder", "model.bind_squares=true"),
        *("data.filter.subset_size=70", "data.filter.player=a"),  # into a third epoch
    ],
    "squares": [
        *("model=squares", "optim=muon", "trainer.accumulate_grad_batches=2"),
        *(f"data.dir=[{SETS / 'first'},{SETS / 'second'}]", "data.mix=[1,2]"),
    ],
    "squares-clock": [
        *("model=squares", "model.clock=true", "model.think_weight=0.5"),
        *("data.filter.min_clock=170", "data.filter.where={pieces:{max:31}}"),
    ],
    "sequence": ["model=sequence", "data.shuffle_window=500"],
    "sequence-muon": [
        *("model=sequence", "optim=muon"),
        *("data.filter.same_size_as=winner_only", "data.filter.subset_unit=games"),
    ],
}


class RecordBatches(Callback):
    """Keeps a digest of each micro-batch, and of the seed that its dropout would use."""

    digests: ClassVar[list] = []

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        positions, targets = batch.positions, batch.targets
        tensors = [positions.tokens, positions.last_moves, positions.ratings, positions.outcome]
        tensors += [targets.move, targets.outcome, targets.noise]
        for columns in (positions.columns, targets.columns):
            tensors += [columns[name] for name in sorted(columns)]
        values = [torch.initial_seed(), *(tensor.double().tolist() for tensor in tensors)]
        self.digests.append(hashlib.sha256(json.dumps(values).encode()).hexdigest()[:12])


def observe(case, folder):
    """Train a case, and return its batches' digests and its losses."""
    from tests.training.reference_runs import RecordBatches  # the one that Hydra imports

    RecordBatches.digests.clear()
    train(load_config([*COMMON, *CASES[case], f"hydra.run.dir={folder}"]))
    with (Path(folder) / "metrics.csv").open() as lines:
        rows = list(csv.DictReader(lines))
    losses = {
        name: [float(row[name]) for row in rows if row[name]]
        for name in ("train/loss", "train/gradient_norm", "val/loss")
    }
    return {"batches": list(RecordBatches.digests), "losses": losses}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = {case: observe(case, Path(scratch, case)) for case in CASES}
    with open(sys.argv[1], "x") as file:  # a version's references are never replaced
        file.write(json.dumps(results, indent=1) + "\n")

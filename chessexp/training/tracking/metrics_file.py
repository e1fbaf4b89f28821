"""`metrics.csv`: one row a step. Lightning's own CSV logger erases its file on a resume."""

import csv
import io
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from chessexp.errors import one_line
from chessexp.files import write_text

METRICS_FILE = "metrics.csv"
SECONDS_BETWEEN_WRITES = 10


class MetricsFile(Logger):
    """Rows after `resumed_step` are dropped, since those steps are about to be taken again."""

    def __init__(self, folder: Path, batch_size: int, resumed_step: int) -> None:
        super().__init__()
        self.path = folder / METRICS_FILE
        self.batch_size = batch_size
        self._rows: dict[int, dict[str, Any]] = {}
        self._written_at = float("-inf")
        if resumed_step and self.path.exists():
            with self.path.open(newline="", encoding="utf-8-sig", errors="replace") as lines:
                rows = [row for row in csv.DictReader(lines) if row.get("step", "").isdigit()]
            self._rows = {int(row["step"]): row for row in rows if int(row["step"]) <= resumed_step}

    @property
    def name(self) -> str:
        return ""  # so that `ModelCheckpoint` writes to the run's own checkpoints folder

    @property
    def version(self) -> str:
        return ""

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """config.yaml already has them."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        step = max(self._rows, default=0) if step is None else step
        row = self._rows.setdefault(step, {"step": step, "positions_seen": step * self.batch_size})
        row.update(metrics)
        if time.monotonic() - self._written_at > SECONDS_BETWEEN_WRITES:
            self.save()

    @rank_zero_only
    def save(self) -> None:
        if not self._rows:
            return
        text = io.StringIO()
        columns = list({name: None for row in self._rows.values() for name in row})
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for _, row in sorted(self._rows.items()))
        try:
            write_text(self.path, text.getvalue())
        except OSError as error:
            print(f"warning: {METRICS_FILE} was not updated: {one_line(error)}", file=sys.stderr)
        self._written_at = time.monotonic()

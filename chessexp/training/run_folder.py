"""A run's folder: its files, and the record of which run it holds."""

import csv
import re
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

from chessexp.config.stored import Damaged, read_stored
from chessexp.files import write_json
from chessexp.notation.text import decode

FORMAT_VERSION = 1
OUTPUTS = Path("outputs")
SEARCH_FOLDER = "search"  # in the folder of a study, for its trials
CONFIG_FILE = "config.yaml"
RECORD_FILE = "run.json"
METRICS_FILE = "metrics.csv"
SUMMARY_FILE = "summary.json"
DIVERGED_FILE = "diverged.json"
LOCK_FILE = ".training.lock"


@dataclass
class RunRecord:
    """`run.json`, as stored. `StoredRun` fills in the `length` and `code` that it may lack."""

    identity: dict[str, Any]
    steps: int = 0  # 0 until it starts
    paths: dict[str, Any] = field(default_factory=dict)  # behind the digests in `identity`
    earlier_steps: list[int] = field(default_factory=list)  # where an earlier release extended it
    wandb_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    wandb_project: str | None = None  # these two only where `wandb agent` chose them
    wandb_entity: str | None = None
    length: dict[str, float] | None = None
    code: dict[str, str] | None = None
    code_changed: list[str] = field(default_factory=list)  # files, while it was under way
    created: float = 0.0

    @staticmethod
    def read(folder: Path) -> "RunRecord | None":
        return read_stored(folder / RECORD_FILE, RunRecord, FORMAT_VERSION)

    def write(self, folder: Path) -> None:
        write_json(folder / RECORD_FILE, {"format_version": FORMAT_VERSION, **asdict(self)})


def read_stored_config(folder: Path) -> dict[str, Any] | None:
    path = folder / CONFIG_FILE
    try:
        return dict(yaml.safe_load(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (TypeError, ValueError, yaml.YAMLError) as error:
        raise Damaged(f"{path} is damaged. Restore it.") from error


def read_metrics(folder: Path) -> list[dict[str, float]]:
    """Return the rows of `metrics.csv`, if there is one, without their empty or damaged cells."""
    rows: list[dict[str, float]] = []
    with suppress(FileNotFoundError, csv.Error):
        for cells in csv.DictReader(decode((folder / METRICS_FILE).read_bytes()).split("\n")):
            rows.append({})
            for name in filter(cells.get, cells):
                with suppress(TypeError, ValueError):
                    rows[-1][name] = float(cells[name])
    return rows


def folder_name(name: str) -> str:
    """Return a name as one path component that needs no quoting.

    >>> folder_name("data/filter=none, seed=1")
    'data_filter=none_seed=1'
    """
    return re.sub(r"[^\w=.+-]+", "_", name, flags=re.ASCII).strip("._")[:100] or "_"

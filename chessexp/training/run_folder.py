"""A run's folder: what names it, who may write in it, and which settings it belongs to."""

import hashlib
import json
import re
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from chessexp.config.compose import Config, flatten
from chessexp.config.stored import read_versioned
from chessexp.datamodules.manifest import read_manifest
from chessexp.errors import ChessexpError
from chessexp.files import remove_partial_files, write_json, write_text
from chessexp.training.settings import length

FORMAT_VERSION = 1
OUTPUTS = Path("outputs")
CONFIG_FILE = "config.yaml"
RECORD_FILE = "run.json"
SUMMARY_FILE = "summary.json"
LOCK_FILE = ".training.lock"


def identity(config: Config, data_folders: Sequence[Path]) -> dict[str, Any]:
    """Return the settings that decide the weights, apart from the run's length.

    Data counts by its rows, so it may move. Null and false settings are left out, so that a later
    version can add a key, off by default, without disowning the runs made before it.
    """
    data = config["data"]
    settings = {
        "seed": config["seed"],
        "model": config["model"],
        "optim": config["optim"],
        "data": {key: data[key] for key in ("filter", "batch_size", "shuffle_window")},
        "data rows": [read_manifest(folder).fingerprint for folder in data_folders],
        "init_from": config["init_from"] and digest(Path(config["init_from"]).read_bytes()),
    }
    flat = flatten(settings)
    return {key: value for key, value in flat.items() if value is not None and value is not False}


def settings_hash(config: Config, data_folders: Sequence[Path]) -> str:
    key, amount = length(config)
    settings = {**identity(config, data_folders), key: float(amount)}
    settings["trainer.precision"] = config["trainer"]["precision"]
    return digest(json.dumps(settings, sort_keys=True).encode())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]


def folder_name(name: str) -> str:
    """Return a name as one path component that needs no quoting.

    >>> folder_name("data/filter=none, seed=1")
    'data_filter=none_seed=1'
    """
    return re.sub(r"[^\w=.+-]+", "_", name, flags=re.ASCII).strip("._")[:100] or "_"


@contextmanager
def locked(path: Path, busy: str, seconds: float = 1) -> Iterator[None]:
    """Hold a lock that the system releases if this process dies, or refuse with `busy`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=seconds)  # never 0, since `is_locked` holds it for an instant
    except Timeout as error:
        raise ChessexpError(busy) from error
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # someone else's folder, or a read-only copy
        return False


def check_same_run(folder: Path, settings: dict[str, Any], steps: int) -> dict[str, Any] | None:
    """Return the record of the run in the folder, if any, unless these settings are not its own."""
    record = read_versioned(folder / RECORD_FILE)
    advice = "Choose another hydra.run.dir, and add init_from=FOLDER to start from its model."
    if record is None:
        for name in (CONFIG_FILE, SUMMARY_FILE, "model.safetensors", "metrics.csv", "checkpoints"):
            if (folder / name).exists():
                raise ChessexpError(f"{folder} has {name} but no {RECORD_FILE}. {advice}")
        return None
    earlier = record["identity"]
    keys = [key for key in {**earlier, **settings} if earlier.get(key) != settings.get(key)]
    if keys:
        keys.sort(key=lambda key: not key.endswith(".name"))
        shown = "; ".join(
            f"{key} was {json.dumps(earlier.get(key))} and is now {json.dumps(settings.get(key))}"
            for key in keys[:3]
        )
        raise ChessexpError(f"{folder} holds a different run: {shown}. {advice}")
    if steps < record["steps"]:
        raise ChessexpError(
            f"{folder} holds a run of {record['steps']} steps, which cannot shrink to {steps}. "
            "Restore its budget, or choose another hydra.run.dir."
        )
    return record


def begin_run(config: Config, settings: dict[str, Any], steps: int) -> None:
    """Write down whose folder this is. Call it with the folder's lock, after `check_same_run`."""
    folder = Path(config["run"]["dir"])
    record = read_versioned(folder / RECORD_FILE) or {
        "format_version": FORMAT_VERSION,
        "wandb_id": uuid.uuid4().hex[:12],
        "identity": settings,
        "steps": steps,
        "earlier_steps": [],
    }
    if steps > record["steps"]:
        print(
            f"Extending the run from {record['steps']} to {steps} steps. Its first part followed "
            "the shorter schedule, so it will differ from a fresh run of this length.",
            file=sys.stderr,
        )
        record["earlier_steps"].append(record["steps"])
        record["steps"] = steps
        (folder / SUMMARY_FILE).unlink(missing_ok=True)
    for place in (folder, folder / "checkpoints"):
        remove_partial_files(place)
    write_json(folder / RECORD_FILE, record)
    write_text(folder / CONFIG_FILE, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

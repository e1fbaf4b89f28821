"""Which runs a folder holds, and why one of them has no result."""

import json
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from chessexp.config.section import flatten
from chessexp.config.stored import read_versioned
from chessexp.training.run_folder import CONFIG_FILE, DIVERGED_FILE, RunRecord, read_stored_config

# What can be a factor among runs that no sweep lists.
SETTINGS_THAT_MATTER = (
    *("model.", "optim.", "budget.", "trainer.max_steps", "init_from"),
    *("data.filter.", "data.dir", "data.mix", "data.batch_size", "data.shuffle_window"),
    *("trainer.precision", "trainer.gradient_clip_", "callbacks"),
)
FINITE_UNLESS_DIVERGED = ("train/loss", "val/loss", "val/top1")


def read_listing(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / "study.json") or _list_runs(folder)


def read_divergence(run_folder: Path, summary: dict[str, Any] | None) -> dict[str, Any] | None:
    """Return the `step`, if known, and a `message`; or None if the run did not diverge."""
    if summary:
        final = summary.get("metrics") or {}
        for key in filter(final.__contains__, FINITE_UNLESS_DIVERGED):
            if final[key] is None or not math.isfinite(final[key]):
                return {"step": None, "message": f"Its final {key} is not finite."}
        return None
    if stored := read_versioned(run_folder / DIVERGED_FILE):
        return {"step": stored.get("step"), "message": stored.get("message")}
    # Version 0.1.0 left only the job's error.
    error = run_folder / "error.txt"
    message = error.read_text("utf-8", errors="replace").strip() if error.is_file() else ""
    if "Training diverged" not in message:
        return None
    step = re.search(r"by step (\d+)", message)
    return {"step": step and int(step[1]), "message": message}


def level_name(value: Any) -> str:
    """Return a setting's value as it is typed on the command line."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _list_runs(folder: Path) -> dict[str, Any]:
    """Make up a listing for runs that were started one by one, from how their settings differ."""
    inside = [folder] if (folder / CONFIG_FILE).exists() else sorted(folder.glob("*/"))
    settings = {
        path: _with_steering_callbacks(config, path)
        for path in inside
        if (config := read_stored_config(path))
    }
    # Keys that always change together cannot be told apart, so they make one factor.
    together: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for key in dict.fromkeys(key for run in settings.values() for key in run):
        values = [level_name(run[key]) if key in run else None for run in settings.values()]
        if key.startswith(SETTINGS_THAT_MATTER) and len(set(values) - {None}) > 1:
            together[tuple(map(values.index, values))].append(key)
    factors = {" & ".join(keys).replace(".name", ""): keys for keys in together.values()}
    runs = [
        {
            "folder": str(path.relative_to(folder)),
            "name": path.name,
            "overrides": {
                factor: " & ".join(level_name(run.get(key)) for key in keys)
                for factor, keys in factors.items()
            },
        }
        for path, run in settings.items()
    ]
    return {"factors": list(factors), "runs": runs}


def _with_steering_callbacks(config: dict[str, Any], run_folder: Path) -> dict[str, Any]:
    """Return a run's flat settings, with only the callbacks that may have changed its weights."""
    record = RunRecord.read(run_folder)
    identity = record.identity if record else {}
    found = {key: value for key, value in identity.items() if key.startswith("callbacks.")}
    names = sorted({key.split(".")[1] for key in found})
    return flatten(config | {"callbacks": ", ".join(names) or "none"}) | found

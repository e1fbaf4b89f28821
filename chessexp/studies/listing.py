"""Which runs a folder holds, and the factors that tell them apart.

A sweep writes this into `study.json`. For runs that were started one by one, it follows from the
identity that each stored, so that two runs are seeds of one configuration only if nothing else
that decides their weights differs.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chessexp import migrations
from chessexp.caching import digest
from chessexp.code_digests import is_library
from chessexp.config.section import flatten
from chessexp.config.stored import read_versioned
from chessexp.datamodules.preparing.relocating import find_set
from chessexp.training.identity import (
    CONTENT_KEYS,
    DATA_ROWS,
    IDENTITY_DATA_KEYS,
    NON_IDENTITY_KEYS,
)
from chessexp.training.run_folder import (
    CONFIG_FILE,
    DIVERGED_FILE,
    SUMMARY_FILE,
    RunRecord,
    folder_name,
    read_stored_config,
)

FORMAT_VERSION = 1
STUDY_FILE = "study.json"
# Which keys a section has depends on this one: a decoder has no `model.head`.
_CHOSEN_BY = {"model": "model.name", "optim": "optim.name"}
_CHOSEN_BY |= dict.fromkeys(("callbacks", "validation"), "callbacks")


class _Settings(NamedTuple):
    values: dict[str, str]  # all of a run's, defaults too, by dotted key
    deciding: set[str]  # the keys in its identity
    code: frozenset[tuple[str, str]]  # modules and their digests
    created: float


def read_listing(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / STUDY_FILE, FORMAT_VERSION) or _list_loose_runs(folder)


def count_superseded(folder: Path) -> int:
    """Return how many runs have ended in the folder that its study no longer lists."""
    ended = {
        file.parent for name in (SUMMARY_FILE, DIVERGED_FILE) for file in folder.glob(f"*/{name}")
    }
    return len(ended - {folder / run["folder"] for run in read_listing(folder)["runs"]})


def data_of(run_folder: Path, summary: Mapping[str, Any]) -> list[Path]:
    """Return the run's prepared sets. Its study finds those that have moved since it trained."""
    study, record = run_folder.resolve().parent, RunRecord.read(run_folder)
    data = (read_versioned(study / STUDY_FILE, FORMAT_VERSION) or {}).get("data", ())
    known = {own["fingerprint"]: own for group in data for own in group["sets"]}
    fingerprints = record.identity.get(DATA_ROWS, ()) if record else ()
    found = [find_set(known[own], study) for own in fingerprints if own in known]
    moved, recorded = [folder for folder in found if folder], summary.get("data_dirs") or ()
    return moved if len(moved) == len(recorded) else [Path(folder) for folder in recorded]


def reference_folder(study: Path, name: str) -> Path:
    plain = folder_name(name)  # which two names may share
    return study / "references" / (name if name == plain else f"{plain}-{digest(name.encode())}")


def level_name(value: Any) -> str:
    """Return a setting's value as it is typed on the command line."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _list_loose_runs(folder: Path) -> dict[str, Any]:
    inside = [folder] if (folder / CONFIG_FILE).exists() else sorted(folder.glob("*/"))
    file_names: dict[str, str] = {}
    settings = {
        path: _settings(config, RunRecord.read(path), file_names)
        for path in inside
        if (config := read_stored_config(path))
    }
    deciding = {key for own in settings.values() for key in own.deciding} - {"seed"}
    runs = [own.values for own in settings.values()]
    _number_versions(list(settings.values()), deciding)
    deciding.add("code")
    # Keys that always change together cannot be told apart, so they make one factor.
    together: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for key in dict.fromkeys(key for run in runs for key in run):
        if key in deciding and _differs(key, runs):
            values = [run.get(key) for run in runs]
            together[tuple(map(values.index, values))].append(key)
    factors = {" & ".join(keys).replace(".name", ""): keys for keys in together.values()}
    entries = [
        {
            "folder": str(path.relative_to(folder)),
            "name": path.name,
            "overrides": {
                factor: " & ".join(run.get(key, "null") for key in keys)
                for factor, keys in factors.items()
            },
        }
        for path, run in zip(settings, runs, strict=True)
    ]
    return {"factors": list(factors), "runs": entries}


def _settings(
    config: dict[str, Any], record: RunRecord | None, file_names: dict[str, str]
) -> _Settings:
    """`file_names` gathers the level of each file's content: the first path that held it."""
    identity = record.identity | (record.length or {}) if record else {}
    callbacks = sorted({key.split(".")[1] for key in identity if key.startswith("callbacks.")})
    stated = flatten(config | {"callbacks": ", ".join(callbacks) or "none"})
    values = {key: level_name(value) for key, value in (stated | identity | stated).items()}
    deciding = {*identity, "callbacks"} - {DATA_ROWS}
    if not (record and record.length):
        deciding |= set(filter(_may_decide, stated))
    for key in filter(identity.__contains__, CONTENT_KEYS):
        setting = "data.dir" if key == DATA_ROWS else key
        content, path = level_name(identity[key]), level_name(stated.get(setting))
        is_taken = path in file_names.values()
        values[setting] = file_names.setdefault(content, f"{path} {content}" if is_taken else path)
        deciding.add(setting)
    stored = (record.code if record else None) or {}
    code = migrations.upgrade_code(stored, {}, lambda module: (), is_library)
    return _Settings(values, deciding, frozenset(code.items()), record.created if record else 0)


def _number_versions(runs: Sequence[_Settings], deciding: set[str]) -> None:
    """Add `code` to the values, if runs differ in that alone. Architectures always differ in it."""
    settings = [tuple(run.values.get(key) for key in deciding) for run in runs]
    if len(set(zip(settings, (run.code for run in runs), strict=True))) > len(set(settings)):
        versions = list(dict.fromkeys(r.code for r in sorted(runs, key=lambda run: run.created)))
        for run in runs:
            run.values["code"] = f"version {versions.index(run.code) + 1}"


def _may_decide(key: str) -> bool:
    """Tell whether the key can change the weights, for a run with no whole record of identity."""
    section, _, rest = key.partition(".")
    if section == "data":
        return rest.partition(".")[0] in (*IDENTITY_DATA_KEYS, "dir")
    if section in ("budget", "init_from") or key in ("trainer.max_steps", "trainer.max_epochs"):
        return True
    passing = NON_IDENTITY_KEYS.get(section)
    return rest not in passing if isinstance(passing, set) else not passing


def _differs(key: str, runs: Sequence[Mapping[str, str]]) -> bool:
    """A key's absence is a difference too, unless another model or the like explains it."""
    chooser = _CHOSEN_BY.get(key.partition(".")[0], "")
    having = {run.get(chooser) for run in runs if key in run}
    return len({run.get(key, "null") for run in runs if run.get(chooser) in having}) > 1

"""Upgrades for what earlier releases stored, applied on reading: other code sees today's shapes.

Each is a pure function on plain data. Version 0.1.0 was released twice: first as commit
0d5f80a, then as 26acbd4.
"""

import ast
import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

# Configs: config.yaml and job.json.

_MOVED_TARGETS = {
    f"{package}.{module}.{name}": f"chessexp.training.callbacks.measuring.{name}"
    for package in ("chessexp.training", "chessexp.training.callbacks")
    for module, name in (("opening_rank", "OpeningRank"), ("stockfish_match", "StockfishMatch"))
}


def upgrade_targets(stored: Any) -> Any:
    """Return settings, nested or flat, whose `_target_`s name the classes where they now are."""
    if isinstance(stored, dict):
        return {key: upgrade_targets(value) for key, value in stored.items()}
    return _MOVED_TARGETS.get(stored, stored) if isinstance(stored, str) else stored


def upgrade_data_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Add `data.stated` to a config that an earlier release composed.

    With no source, its default floor of 2000 had no effect.
    """
    data, run = config.get("data"), config.get("run")
    if not (isinstance(data, dict) and isinstance(run, dict)) or "stated" in data:
        return config
    if "stated" not in run or data.get("source") is not None or data.get("dir") is None:
        return config
    floor = {"min_elo": 0} if data.get("min_elo") == FIRST_PREPARE_DEFAULTS["min_elo"] else {}
    return config | {"data": data | floor | {"stated": []}}


def first_release_config(
    stored: Mapping[str, Any], known: Mapping[str, Iterable[str]]
) -> dict[str, Any]:
    """Return a config of the first release, which ignored unknown keys in the `known` groups."""
    groups = {
        group: {key: value for key, value in stored.get(group, {}).items() if key in keys}
        for group, keys in known.items()
    }
    return {**stored, **groups, "judge": None}


# Prepared sets.

# What a manifest, or the name of a folder under outputs/data, means by leaving a setting out.
FIRST_PREPARE_DEFAULTS = {"min_elo": 2000}


# A run's identity: run.json and .code.json.

FIRST_RELEASE_GROUPS = ("seed", "model", "optim", "data")  # all that its run.json recorded


def config_from_first_record(
    recorded: Mapping[str, Any], model_defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the config behind a run.json of the first release, which left out false values.

    >>> config_from_first_record({"model.name": "squares", "data rows": []}, {"ratings": True})
    {'model': {'ratings': False, 'name': 'squares'}}
    """
    switches = [key for key, default in model_defaults.items() if default is True]
    config: dict[str, Any] = {"model": dict.fromkeys(switches, False)}
    for key, value in recorded.items():
        *groups, last = path = key.split(".")
        if path[0] in FIRST_RELEASE_GROUPS:
            place = config
            for group in groups:
                place = place.setdefault(group, {})
            place[last] = value
    return config


def fine_tuned_at_default_rate(
    recorded: Mapping[str, Any], config: Mapping[str, Any], default_rate: float
) -> bool:
    """Tell whether a run began at the rate for random weights, before fine-tuning lowered it."""
    run = config.get("run", {})
    chosen = (*run.get("stated", ()), *run.get("in_files", ()))
    return recorded.get("optim.lr") == default_rate and "optim.lr" not in chosen


def first_release_code(today: Mapping[str, str], *, muon_without_blocks: bool) -> dict[str, str]:
    """Return the code of a run that recorded none: version 1, and the user's as it is `today`."""
    code = {name: today[name] for name in today if name.partition(".")[0] != "chessexp"}
    if muon_without_blocks:  # that release fell back to AdamW
        code["chessexp.models.optimizers"] = "without Muon"
    return {"chessexp": "1"} | code


def upgrade_code(
    stored: Mapping[str, str],
    today: Mapping[str, str],
    trees: Callable[[str], Iterable[ast.Module]],
    is_library: Callable[[str], bool],
) -> dict[str, str]:
    """Return the second release's digests of a run's modules as those of today.

    That release hashed `ast.unparse` of every module, its own included. A digest becomes `today`'s
    only if it is that of one of the module's `trees`, each of which holds all that counts now.
    Any other is kept, and so differs.
    """
    if "chessexp" in stored:
        return dict(stored)
    code, released = {"chessexp": "1"}, _SECOND_RELEASE_DIGESTS.split()
    for name, digest in stored.items():
        is_released = name.startswith("chessexp.") and digest in released
        if is_released or digest == _unparsed_digest(ast.Module([], [])) or is_library(name):
            continue
        is_same = name in today and digest in map(_unparsed_digest, trees(name))
        code[name] = today[name] if is_same else digest
    return code


def _unparsed_digest(tree: ast.Module) -> str:
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:16]


# Of every module that it could record, on Python 3.11 to 3.13.
_SECOND_RELEASE_DIGESTS = """
    0ac072d86ac002b0 0b919e083f49243b 1abf28d387f6ade5 2b8f2a0ca85a0fb9 2c8bf3c92e53283e
    34f4d49767fb0c2e 40eb97499ab6379e 440cb552d1593c78 46c6051afa663f88 4730570fb1184ae4
    4807fada3c255c3a 48aa0a551c8691df 4a4f56be09067d4b 4bad0c6842ead8e5 50455069ef9faf9d
    51d3079f4fb56c25 5254791f1e2060de 541347bf6b5c05e5 5641a7584b4f6bb4 56e065dade4d7391
    5ca0d384c5222fd8 5d35fb7f30db7439 637c902f4606ffaf 6a0a4efbd166b13d 6c417e852fbc3812
    6f648c4e08d0c2ad 7251e15ffff245d2 760ba32b9b7176d8 792ee01e5373eef9 7c1d0bdafa052a02
    7f5198d5ef99fe80 7f9eddd7beb03bb3 85df3a4b17ce8595 864937935cc4de38 8655c19e505fd4ad
    8f939121296fc2dd 90d39f35a9b838ee 910ef746ade49e8f 94731dd65a44d7b3 9566c512fd6c2e71
    9e9c3f8cd5f97230 a1235b1e02419035 a39d4449246996db aca9e165406288eb b4b0054924039c34
    b67a9707e7d10bb1 b691927987944a2d b77b7e6fe16ca5c2 b9b6d2f95aff89a5 ba64fd6d3cb491e6
    bd8c2c0f2e4b8b0f c502c3c72486390b c61a1154b684b50e cf13af519798d553 d5d5c317dc8b435a
    d8c62b090c7f1a82 df0b0f913b7a5bc4 df37a580d5b1f128 e3b0c44298fc1c14 e4878ea1535a3c0d
    e85b01e45a9e496e e86ac062fdea8a28 faacbd7333ebe352 ff69dc138268c96e
"""


# Checkpoints.


def upgrade_checkpoint(checkpoint: dict[str, Any], devices: int) -> dict[str, Any]:
    """Add the loss's parts and the device time. `devices` stands in for the unrecorded count."""
    callbacks = checkpoint["callbacks"]
    seconds = callbacks["Progress"]
    device_seconds = (seconds["training"] + seconds["validation"]) * devices
    return checkpoint | {
        "progress": {"parts": {}} | checkpoint["progress"],
        "callbacks": callbacks | {"Progress": {"device": device_seconds} | seconds},
    }


# Studies.


def upgrade_done_request(stored: list[Any]) -> list[Any]:
    """Return `.job-done`'s stages, judge and code. The first release had no plugins to record."""
    return [*stored, {}] if len(stored) == 2 else stored


def upgrade_study_entry(
    run: dict[str, Any], to_grammar: Callable[[str, Any], str]
) -> dict[str, Any]:
    """Add the `point` to a run of study.json. 0.1.0 kept its levels, but not as overrides."""
    levels = run["overrides"].items()
    return {"point": [f"{key}={to_grammar(key, value)}" for key, value in levels]} | run


def divergence_in_error(message: str) -> dict[str, Any] | None:
    """Return what diverged.json would hold. The first release left only the job's error.

    >>> divergence_in_error("Training diverged: not finite by step 7.")["step"]
    7
    """
    if "Training diverged" not in message:
        return None
    step = re.search(r"by step (\d+)", message)
    return {"step": step and int(step[1]), "message": message}


def slice_rates(summary: Mapping[str, Any]) -> dict[tuple[str, str], float]:
    """Return top-1 by column and label. The first release kept a slice's rate but not its games."""
    slices = summary.get("slices", {})
    return {(col, label): rate["top1"] for col in slices for label, rate in slices[col].items()}


def report_file_list(figures: list[str], tables: tuple[str, ...]) -> dict[str, str]:
    """Return the files of a report by 0.1.0, which listed only its figures, and no digests."""
    return dict.fromkeys([*tables, *(figures or ["val-top1.svg", "val-loss.svg"])], "")


_FIRST_PRETRAINED = "6724bafebd5268b0"  # the digest of pretrained:1


def upgrade_cache_key(stage: str, key: dict[str, Any]) -> dict[str, Any]:
    """A judged match against the first shipped weights did not record their digest."""
    opponent = str(key.get("opponent")).partition("@")[0].strip().lower()
    if stage == "match" and opponent in ("pretrained", "pretrained:1"):
        return {"opponent_model": _FIRST_PRETRAINED} | key
    return key

"""A study as its folder holds it: the finished runs with their scores, and the missing ones."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from chessexp.config.section import flatten
from chessexp.config.stored import read_versioned
from chessexp.errors import ChessexpError
from chessexp.studies.judging.judgements import STAGES, Judgement, model_digest, read_judgement
from chessexp.studies.metrics import METRICS
from chessexp.studies.reporting.effects import Score
from chessexp.training.run_folder import CONFIG_FILE, SUMMARY_FILE

# What can be a factor among runs that no sweep lists.
SETTINGS_THAT_MATTER = (
    *("model.", "optim.", "budget.", "trainer.max_steps", "init_from"),
    *("data.filter.", "data.dir", "data.batch_size"),
)


@dataclass(frozen=True)
class Run:
    folder: Path
    levels: dict[str, str]  # each factor's value
    config: dict[str, Any]
    summary: dict[str, Any]

    @property
    def seed(self) -> int:
        return self.config.get("seed", 0)

    @property
    def configuration(self) -> str:
        if len(self.levels) == 1 and next(iter(self.levels)) in ("arm", "model"):
            return next(iter(self.levels.values()))
        named = ", ".join(f"{_short(key)}={level}" for key, level in self.levels.items())
        return named or str(self.summary["model"])

    @property
    def name(self) -> str:
        return f"{self.configuration}, seed={self.seed}"

    @cached_property
    def judgements(self) -> dict[str, Judgement]:
        """The stages that judged the present weights. A folder may have been copied without."""
        model = model_digest(self.folder)
        stored = {stage: read_judgement(self.folder, stage) for stage in STAGES}
        return {stage: j for stage, j in stored.items() if j and model in (j.model, None)}

    @cached_property
    def scores(self) -> dict[str, Score]:
        scores = {}
        for key, metric in METRICS.items():
            if metric.stage is None:
                value = self.summary.get("metrics", {}).get(key)
                if value is not None and math.isfinite(value):
                    scores[key] = Score(value)
            elif (judged := self.judgements.get(metric.stage)) and judged.tallies.get(key):
                games = {game: (total, n) for game, (total, n) in judged.tallies[key].items()}
                scores[key] = Score.from_games(games)
        return scores


@dataclass(frozen=True)
class Study:
    name: str
    levels: dict[str, list[str]]  # by factor, in the order in which they were listed
    baseline: dict[str, str]
    runs: list[Run]
    missing: list[dict[str, str]]  # name, folder and reason


def read_study(folder: Path) -> Study:
    """Read the folder of `sweep` or `train -m`, any folder of runs, or one run."""
    if not folder.is_dir():
        raise ChessexpError(f"{folder} is not a folder. Give the folder of a sweep or a run.")
    listing = read_versioned(folder / "study.json") or _list_runs(folder)
    levels: dict[str, list[str]] = {factor: [] for factor in listing["factors"]}
    runs, missing = [], []
    for entry in listing["runs"]:
        own = {factor: level_name(entry["overrides"].get(factor, "default")) for factor in levels}
        for factor, level in own.items():
            levels[factor] += [level] if level not in levels[factor] else []
        path = folder / entry["folder"]
        try:
            summary, config = read_versioned(path / SUMMARY_FILE), read_config(path)
            reason = "unfinished" if config else "not started"
        except ChessexpError as error:
            summary, config, reason = None, None, str(error)
        if summary and config:
            runs.append(Run(path, own, config, summary))
        else:
            missing.append({"name": entry["name"], "folder": entry["folder"], "reason": reason})
    if not runs:
        raise ChessexpError(
            f"{folder} holds no finished run ({len(missing)} unfinished). Give the folder of a "
            "sweep or a run, once `chessexp status` shows that one has finished."
        )
    chosen = listing.get("baseline") or {}
    baseline = {key: level_name(chosen.get(key, names[0])) for key, names in levels.items()}
    return Study(listing.get("name") or folder.resolve().name, levels, baseline, runs, missing)


def _short(factor: str) -> str:
    return factor.replace("data.filter.", "").replace("data/filter", "filter")


def level_name(value: Any) -> str:
    """Return a setting's value as it is typed on the command line."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_config(run_folder: Path) -> dict[str, Any] | None:
    path = run_folder / CONFIG_FILE
    try:
        return dict(yaml.safe_load(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (TypeError, ValueError, yaml.YAMLError) as error:
        raise ChessexpError(f"{path} is damaged. Restore it.") from error


def _list_runs(folder: Path) -> dict[str, Any]:
    """Make up a listing for runs that were started one by one, from how their settings differ."""
    inside = [folder] if (folder / CONFIG_FILE).exists() else sorted(folder.glob("*/"))
    settings = {path: flatten(config) for path in inside if (config := read_config(path))}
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

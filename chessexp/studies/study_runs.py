"""A study as its folder holds it: the finished runs with their scores, and the missing ones."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from chessexp.config.section import flatten
from chessexp.config.stored import read_versioned
from chessexp.errors import ChessexpError
from chessexp.studies.judging.judgements import (
    Judgement,
    Tallies,
    judged_stages,
    model_digest,
    read_judgement,
)
from chessexp.studies.metrics import METRICS, Metric, tallied_metric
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
    peers: Sequence["Run"] = field(default=(), repr=False, compare=False)  # all of its study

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
        stored = {stage: read_judgement(self.folder, stage) for stage in judged_stages(self.folder)}
        return {stage: j for stage, j in stored.items() if j and model in (j.model, None)}

    @cached_property
    def scores(self) -> dict[str, Score]:
        final = self.summary.get("metrics") or {}
        scores = {
            key: Score(final[key])
            for key, metric in METRICS.items()
            if metric.stage is None and final.get(key) is not None
        }
        for stage, judged in self.judgements.items():
            scores |= self._scored(stage, judged.tallies)
        return {key: score for key, score in scores.items() if math.isfinite(score.value)}

    def metric_key(self, stage: str, name: str) -> str:
        """Return the metric's name, or STAGE/NAME if another stage uses that name too."""
        if name in METRICS:
            is_shared = METRICS[name].stage != stage
        else:
            stages = (item for run in self.peers for item in run.judgements.items())
            is_shared = any(other != stage and name in judged.tallies for other, judged in stages)
        return f"{stage}/{name}" if is_shared else name

    def _scored(self, stage: str, tallies: Tallies) -> dict[str, Score]:
        counted = {
            name: {game: (total, count) for game, (total, count) in games.items() if count}
            for name, games in tallies.items()
        }
        return {
            self.metric_key(stage, name): Score.from_games(games)
            for name, games in counted.items()
            if games
        }


@dataclass(frozen=True)
class Study:
    name: str
    levels: dict[str, list[str]]  # by factor, in the order in which they were listed
    baseline: dict[str, str]
    runs: list[Run]
    missing: list[dict[str, str]]  # name, folder and reason

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Every metric that some run has. A stage's file says all that is needed of its own."""
        found = {key: metric for key, metric in METRICS.items() if self._values(key)}
        for run in self.runs:
            for stage, judged in run.judgements.items():
                for name in judged.tallies:
                    key = run.metric_key(stage, name)
                    if key not in found and (values := self._values(key)):
                        lower_is_better = name in judged.lower_is_better
                        found[key] = tallied_metric(key, stage, lower_is_better, values)
        return dict(sorted(found.items(), key=lambda item: item[1].stage is None))

    def _values(self, key: str) -> list[float]:
        return [run.scores[key].value for run in self.runs if key in run.scores]


def read_study(folder: Path) -> Study:
    """Read the folder of `sweep` or `train -m`, any folder of runs, or one run."""
    if not folder.is_dir():
        raise ChessexpError(f"{folder} is not a folder. Give the folder of a sweep or a run.")
    listing = read_versioned(folder / "study.json") or _list_runs(folder)
    levels: dict[str, list[str]] = {factor: [] for factor in listing["factors"]}
    runs: list[Run] = []
    missing = []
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
            runs.append(Run(path, own, config, summary, runs))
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

"""A study as its folder holds it: the finished runs with their scores, and the missing ones."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from chessexp.config.section import flatten
from chessexp.config.stored import read_versioned
from chessexp.errors import ChessexpError
from chessexp.evaluation.judging.judgements import (
    Judgement,
    Tallies,
    judged_stages,
    model_digest,
    read_judgement,
)
from chessexp.evaluation.measures import known_metrics
from chessexp.evaluation.metrics import ON_REQUEST, Metric, tallied_metric
from chessexp.studies.reporting.effects import Score
from chessexp.training.run_folder import (
    CONFIG_FILE,
    DIVERGED_FILE,
    SUMMARY_FILE,
    RunRecord,
    read_stored_config,
)
from chessexp.training.run_folder import read_stored_config as read_config

DIVERGED = "diverged"
# What can be a factor among runs that no sweep lists.
SETTINGS_THAT_MATTER = (
    *("model.", "optim.", "budget.", "trainer.max_steps", "init_from"),
    *("data.filter.", "data.dir", "data.mix", "data.batch_size", "data.shuffle_window"),
    *("trainer.precision", "trainer.gradient_clip_", "callbacks"),
)
FINITE_UNLESS_DIVERGED = ("train/loss", "val/loss", "val/top1")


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
            for key, metric in (known_metrics() | ON_REQUEST).items()
            if metric.stage is None and final.get(key) is not None
        }
        for stage, judged in self.judgements.items():
            scores |= self._scored(stage, judged.tallies)
        return {key: score for key, score in scores.items() if math.isfinite(score.value)}

    @cached_property
    def slices(self) -> dict[tuple[str, str, str], Score]:
        """Scores by column, label and metric."""
        found = {}
        for stage, judged in self.judgements.items():
            for column, labels in judged.slices.items():
                for label, tallies in labels.items():
                    for key, score in self._scored(stage, tallies).items():
                        found[column, label, key] = score
            if stage == "move_matching" and not judged.slices:
                # Version 0.1.0 kept each slice's rate, but not its games.
                for column, rates in judged.summary.get("slices", {}).items():
                    for label, rate in rates.items():
                        found[column, label, "top1"] = Score(rate["top1"])
        return found

    def metric_key(self, stage: str, name: str) -> str:
        """Return the metric's name, or STAGE/NAME if another stage uses that name too."""
        if name in known_metrics():
            is_shared = known_metrics()[name].stage != stage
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
    # Also among the missing. The summary of each has only `model`, `step` and `message`.
    diverged: list[Run] = field(default_factory=list)
    question: str = ""
    primary: str | None = None  # the metric that the study names
    purposeful_budgets: bool = False
    search: dict[str, Any] | None = None

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Every metric that some run has. A stage's file says all that is needed of its own."""
        known = known_metrics() | {
            key: ON_REQUEST[key] for key in ON_REQUEST if key == self.primary
        }
        found = {key: metric for key, metric in known.items() if self._values(key)}
        for run in self.runs:
            for stage, judged in run.judgements.items():
                for name in judged.tallies:
                    key = run.metric_key(stage, name)
                    if key not in found and (values := self._values(key)):
                        lower_is_better = name in judged.lower_is_better
                        found[key] = tallied_metric(key, stage, lower_is_better, values)
        return dict(sorted(found.items(), key=lambda item: item[1].stage is None))

    @cached_property
    def deciding_metric(self) -> str | None:
        """The primary metric if any run has it, or else the first main one that most runs have."""
        if self.primary in self.metrics:
            return self.primary
        eligible = [key for key, m in self.metrics.items() if m.main or m.stage is None]
        return max(eligible, key=lambda key: len(self._values(key)), default=None)

    def _values(self, key: str) -> list[float]:
        return [run.scores[key].value for run in self.runs if key in run.scores]


def read_study(folder: Path) -> Study:
    """Read the folder of `sweep` or `train -m`, any folder of runs, or one run."""
    if not folder.is_dir():
        raise ChessexpError(f"{folder} is not a folder. Give the folder of a sweep or a run.")
    listing = read_listing(folder)
    levels: dict[str, list[str]] = {factor: [] for factor in listing["factors"]}
    runs: list[Run] = []
    missing, diverged = [], []
    for entry in listing["runs"]:
        own = {factor: level_name(entry["overrides"].get(factor, "default")) for factor in levels}
        for factor, level in own.items():
            levels[factor] += [level] if level not in levels[factor] else []
        path = folder / entry["folder"]
        try:
            summary, config = read_versioned(path / SUMMARY_FILE), read_config(path)
            reason = "unfinished" if config else "not started"
            divergence = read_divergence(path, summary)
        except ChessexpError as error:
            summary, config, divergence, reason = None, None, None, str(error)
        if divergence:
            config, reason = config or {"seed": entry["overrides"].get("seed", 0)}, DIVERGED
            model = config.get("model", {}).get("name", entry["name"])
            diverged.append(Run(path, own, config, {"model": model, **divergence}))
        elif summary and config:
            runs.append(Run(path, own, config, summary, runs))
            continue
        missing.append({"name": entry["name"], "folder": entry["folder"], "reason": reason})
    if not runs:
        remedy = "Give the folder of a sweep or a run, once `chessexp status` shows a finished one."
        raise ChessexpError(
            f"{folder} holds no finished run ({len(missing) - len(diverged)} unfinished, "
            f"{len(diverged)} diverged). {'Lower optim.lr.' if diverged else remedy}"
        )
    chosen = listing.get("baseline") or {}
    return Study(
        listing.get("name") or folder.resolve().name,
        levels,
        {key: level_name(chosen.get(key, names[0])) for key, names in levels.items()},
        runs,
        missing,
        diverged,
        question=listing.get("description") or "",
        primary=listing.get("primary"),
        purposeful_budgets=listing.get("purposeful_budgets", "arm" in levels),
        search=listing.get("search"),
    )


def _short(factor: str) -> str:
    return factor.replace("data.filter.", "").replace("data/filter", "filter")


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

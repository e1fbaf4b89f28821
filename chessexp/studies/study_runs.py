"""A study as its folder holds it: the finished runs with their scores, and the missing ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

from chessexp import migrations
from chessexp.config.stored import read_versioned
from chessexp.errors import ChessexpError
from chessexp.evaluation.judging import (
    SETTINGS_FILE,
    Judgement,
    judged_stages,
    model_digest,
    read_judgement,
)
from chessexp.evaluation.measures import known_metrics
from chessexp.evaluation.metrics import ON_REQUEST, Metric, Tallies, tallied_metric
from chessexp.studies.listing import count_superseded, level_name, read_listing, reference_folder
from chessexp.studies.reporting.effects import Score
from chessexp.training.run_folder import (
    DIVERGED_FILE,
    SUMMARY_FILE,
    folder_name,
    read_stored_config,
)

DIVERGED, COLLAPSED, NOT_JUDGED = "diverged", "collapsed", "not judged"
FAILURES = (DIVERGED, COLLAPSED)  # any other reason for having no result is "unfinished"
COLLAPSE_METRICS = ("top1", "val/top1")  # the first that the runs can be compared on
LEAST_COLLAPSE = 0.1  # of top-1. Seeds that train properly differ by a point or two.
FINITE_UNLESS_DIVERGED = ("train/loss", "val/loss", "val/top1")


@dataclass(frozen=True)
class Run:
    folder: Path
    levels: dict[str, str]  # each factor's value
    config: dict[str, Any]
    summary: dict[str, Any]
    peers: Sequence["Run"] = field(default=(), repr=False, compare=False)  # all of its study
    entry: dict[str, Any] = field(default_factory=dict)  # in the study's listing
    reason: str | None = None  # why it has no result to compare

    @property
    def seed(self) -> int:
        return self.config.get("seed", 0)

    @property
    def configuration(self) -> str:
        if len(self.levels) == 1 and next(iter(self.levels)) in ("arm", "model"):
            return next(iter(self.levels.values()))
        named = ", ".join(f"{_short(key)}={level}" for key, level in self.levels.items())
        # Without factors all runs are of one model, which one that has not started cannot name.
        return named or str((self.peers or [self])[0].summary["model"])

    @property
    def name(self) -> str:
        return f"{self.configuration}, seed={self.seed}"

    def judge_settings(self) -> dict[str, Any]:
        """Return those that it was last judged with, or else those of its config."""
        remembered = (read_versioned(self.folder / SETTINGS_FILE) or {}).get("judge", {})
        return {**(self.config.get("judge") or {}), **remembered}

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
                for (column, label), rate in migrations.slice_rates(judged.summary).items():
                    found[column, label, "top1"] = Score(rate)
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
class Reference:
    """A player that is judged as the runs are, to be compared with them. It never wins."""

    name: str
    player: str
    results: Run  # its folder, read as a run's is

    def judgement(self, stage: str) -> Judgement | None:
        """Return the stage's result, unless the name has been given to another player since."""
        judged = self.results.judgements.get(stage)
        return judged if judged and str(judged.model).rpartition(" ")[0] == self.player else None


@dataclass(frozen=True)
class Configuration:
    """The runs that differ only in their seed."""

    name: str
    levels: dict[str, str]
    runs: list[Run]
    lost: list[Run]

    @property
    def has_failed_seed(self) -> bool:
        return any(run.reason in FAILURES for run in self.lost)

    def scores(self, key: str) -> dict[int, Score]:
        return {run.seed: run.scores[key] for run in self.runs if key in run.scores}

    def values(self, key: str) -> dict[int, float]:
        return {seed: score.value for seed, score in self.scores(key).items()}


@dataclass(frozen=True)
class Study:
    name: str
    levels: dict[str, list[str]]  # by factor, in the order in which they were listed
    baseline: dict[str, str]
    runs: list[Run]
    # Each has a `reason`. The summary of one that diverged has `model`, `step` and `message`.
    lost: list[Run] = field(default_factory=list)
    folder: Path = Path()
    question: str = ""
    primary: str | None = None  # the metric that the study names
    purposeful_budgets: bool = False
    search: dict[str, Any] | None = None
    superseded: int = 0  # runs in its folder that other settings or code have replaced
    parts: Sequence[Path] = ()  # the folders of the studies that it compares, if several
    references: list[Reference] = field(default_factory=list)

    @property
    def missing(self) -> list[dict[str, str]]:
        """The runs without a result, as the listing names them."""
        return [
            {"name": run.entry["name"], "folder": run.entry["folder"], "reason": str(run.reason)}
            for run in self.lost
            if run.reason != COLLAPSED
        ]

    def lost_to(self, reason: str) -> list[Run]:
        return [run for run in self.lost if run.reason == reason]

    @cached_property
    def configurations(self) -> list[Configuration]:
        """All that the study lists, with or without a result, in the order of their levels."""
        found: dict[tuple[int, ...], Configuration] = {}
        for run in [*self.runs, *self.lost]:
            place = tuple(self.levels[factor].index(level) for factor, level in run.levels.items())
            own = found.setdefault(place, Configuration(run.configuration, run.levels, [], []))
            (own.lost if run.reason else own.runs).append(run)
        return [found[place] for place in sorted(found)]

    @cached_property
    def screened(self) -> "Study":
        """The study as it is reported: unjudged and collapsed runs are among the lost."""
        stage = self.deciding_metric and self.metrics[self.deciding_metric].stage
        kept, lost = [], list(self.lost)
        for run in self.runs:
            if stage and stage not in run.judgements:
                lost.append(replace(run, reason=NOT_JUDGED))
            elif self._has_collapsed(run):
                lost.append(replace(run, reason=COLLAPSED))
            else:
                kept.append(run)
        return replace(self, runs=kept, lost=lost)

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
                        found[key] = _on_further_test(key, stage) or tallied_metric(
                            key, stage, lower_is_better, values
                        )
        return dict(sorted(found.items(), key=lambda item: item[1].stage is None))

    @cached_property
    def deciding_metric(self) -> str | None:
        """The primary metric if any run has it, or else the first main one, or else validation."""
        if self.primary in self.metrics:
            return self.primary
        return next((key for key, m in self.metrics.items() if m.main or m.stage is None), None)

    @cached_property
    def stages(self) -> list[str]:
        return list(dict.fromkeys(stage for run in self.runs for stage in run.judgements))

    @cached_property
    def mismatches(self) -> dict[str | None, list[str]]:
        """By stage, what differs between the tests that the runs met. None is validation."""
        found: dict[str | None, list[str]] = {}
        for stage in self.stages:
            judged = [run.judgements[stage] for run in self.runs if stage in run.judgements]
            found[stage] = _differences(judged)
        if len({run.summary.get("held_out_fingerprint") for run in self.runs} - {None}) > 1:
            found[None] = ["games"]
        return {stage: keys for stage, keys in found.items() if keys}

    @cached_property
    def comparable(self) -> dict[str, Metric]:
        """The metrics of the stages in which all runs met the same test."""
        return {key: m for key, m in self.metrics.items() if m.stage not in self.mismatches}

    def stages_met_by(self, reference: Reference) -> list[str]:
        """Return the stages in which it met the same test as every run."""
        met = []
        for stage in self.stages:
            of_runs = [run.judgements[stage] for run in self.runs if stage in run.judgements]
            if (own := reference.judgement(stage)) and not _differences([own, *of_runs]):
                met.append(stage)
        return met

    def scores_of(self, reference: Reference) -> dict[str, Score]:
        """Return those that compare with the runs'. An engine, for one, has no log loss."""
        stages, own = self.stages_met_by(reference), reference.results.scores
        return {
            key: own[key] for key, m in self.metrics.items() if m.stage in stages and key in own
        }

    @cached_property
    def collapse_metric(self) -> str | None:
        return next(filter(self.comparable.__contains__, COLLAPSE_METRICS), None)

    def _has_collapsed(self, run: Run) -> bool:
        """Tell whether it ended far below its configuration's best seed, though it is finite."""
        if (key := self.collapse_metric) is None or key not in run.scores:
            return False
        [own] = [c for c in self.configurations if c.levels == run.levels]
        best = max(own.values(key).values())
        shortfall = best - run.scores[key].value
        if shortfall <= LEAST_COLLAPSE or shortfall > best / 2:
            return shortfall > LEAST_COLLAPSE
        # A seed that is as poor in the other configurations is luck, which pairing removes.
        others = (c.values(key) for c in self.configurations if c is not own)
        usual = [max(v.values()) - v[run.seed] for v in others if run.seed in v and len(v) > 1]
        return bool(usual) and shortfall - median(usual) > LEAST_COLLAPSE

    def _values(self, key: str) -> list[float]:
        return [run.scores[key].value for run in self.runs if key in run.scores]


def _on_further_test(key: str, stage: str) -> Metric | None:
    """Describe a built-in metric such as club/top1. Only that one is in the main tables."""
    test, _, name = key.partition("/")
    if (metric := known_metrics().get(name)) is None or stage != f"{test}/{metric.stage}":
        return None
    title = f"{test.replace('_', ' ')}: {metric.title}"
    return replace(metric, name=key, title=title, stage=stage, main=name == "top1")


def _differences(judged: Sequence[Judgement]) -> list[str]:
    """Return what differs between the tests that these judgements of one stage are of."""
    tests = [judgement.exam | {"engine": judgement.engine} for judgement in judged]
    keys = [
        key
        for key in dict.fromkeys(key for test in tests for key in test)
        # `by` only adds slices.
        if key != "by" and any(test.get(key) != tests[0].get(key) for test in tests)
    ]
    return keys or (["file contents"] if len({j.details for j in judged} - {None}) > 1 else [])


def read_study(folder: Path) -> Study:
    """Read the folder of `sweep` or `train -m`, any folder of runs, or one run."""
    if not folder.is_dir():
        raise ChessexpError(f"{folder} is not a folder. Give the folder of a sweep or a run.")
    listing = read_listing(folder)
    levels: dict[str, list[str]] = {factor: [] for factor in listing["factors"]}
    runs: list[Run] = []
    lost: list[Run] = []
    for entry in listing["runs"]:
        own = {factor: level_name(entry["overrides"].get(factor, "default")) for factor in levels}
        for factor, level in own.items():
            levels[factor] += [level] if level not in levels[factor] else []
        run = _read_run(folder, entry, own, runs)
        (lost if run.reason else runs).append(run)
    if not runs:
        diverged = sum(run.reason == DIVERGED for run in lost)
        remedy = "Give the folder of a sweep or a run, once `chessexp status` shows a finished one."
        raise ChessexpError(
            f"{folder} holds no finished run ({len(lost) - diverged} unfinished, "
            f"{diverged} diverged). {'Lower optim.lr.' if diverged else remedy}"
        )
    chosen = listing.get("baseline") or {}
    return Study(
        listing.get("name") or folder.resolve().name,
        levels,
        {key: level_name(chosen.get(key, names[0])) for key, names in levels.items()},
        runs,
        lost,
        folder,
        question=listing.get("description") or "",
        primary=listing.get("primary"),
        purposeful_budgets=listing.get("purposeful_budgets", "arm" in levels),
        search=listing.get("search"),
        superseded=count_superseded(folder),
        references=[
            Reference(name, player, Run(reference_folder(folder, name), {}, {}, {}, runs))
            for name, player in (listing.get("references") or {}).items()
        ],
    )


def read_studies(folders: Sequence[Path]) -> Study:
    """Read several folders as one study. Its `folder` lies beside the first, and need not exist."""
    studies = [read_study(folder) for folder in folders]
    if len(studies) == 1:
        return studies[0]
    names, first = _distinct_names(studies), studies[0]
    # With the same configurations, `study` is one more factor. Otherwise each is an arm.
    is_crossed = all(own.levels == first.levels for own in studies)

    def levels_of(name: str, run: Run) -> dict[str, str]:
        crossed = {"study": name} | run.levels
        return crossed if is_crossed else {"arm": f"{name}: {run.configuration}"}

    runs: list[Run] = []
    lost: list[Run] = []
    for name, study in zip(names, studies, strict=True):
        for run in (run for own in study.configurations for run in (*own.runs, *own.lost)):
            entry = run.entry | {"name": f"{name}: {run.entry['name']}"}
            renamed = replace(run, levels=levels_of(name, run), peers=runs, entry=entry)
            (lost if run.reason else runs).append(renamed)
    every = [run.levels for run in (*runs, *lost)]
    return Study(
        " vs ".join(names),
        {factor: list(dict.fromkeys(own[factor] for own in every)) for factor in every[0]},
        levels_of(names[0], replace(first.runs[0], levels=first.baseline)),
        runs,
        lost,
        first.folder.resolve().parent / folder_name("-vs-".join(names)),
        primary=next(filter(None, (own.primary for own in studies)), None),
        purposeful_budgets=any(own.purposeful_budgets for own in studies),
        superseded=sum(own.superseded for own in studies),
        parts=folders,
        references=_all_references(names, studies),
    )


def _all_references(names: Sequence[str], studies: Sequence[Study]) -> list[Reference]:
    """One that several studies name counts once, unless they mean different players by it."""
    found: dict[str, Reference] = {}
    for name, study in zip(names, studies, strict=True):
        for own in study.references:
            if found.setdefault(own.name, own).player != own.player:
                found[f"{name}: {own.name}"] = replace(own, name=f"{name}: {own.name}")
    return list(found.values())


def _distinct_names(studies: Sequence[Study]) -> list[str]:
    """Return their own names, or else as much of their paths as tells them apart."""
    paths = [study.folder.resolve() for study in studies]
    tails = (["/".join(path.parts[-n:]) for path in paths] for n in range(1, len(paths[0].parts)))
    for names in ([study.name for study in studies], *tails):
        if len(set(names)) == len(names):
            return names
    raise ChessexpError("A folder is named twice. Name each study once.")


def _read_run(study: Path, entry: dict[str, Any], levels: dict[str, str], peers: list[Run]) -> Run:
    folder = study / entry["folder"]
    try:
        summary, config = read_versioned(folder / SUMMARY_FILE), read_stored_config(folder)
        divergence = read_divergence(folder, summary)
        reason = DIVERGED if divergence else "unfinished" if config else "not started"
    except ChessexpError as error:
        summary, config, divergence, reason = None, None, None, str(error)
    if summary and config and not divergence:
        return Run(folder, levels, config, summary, peers, entry)
    config = config or {"seed": entry["overrides"].get("seed", 0)}
    summary = {"model": config.get("model", {}).get("name"), **(divergence or {})}
    return Run(folder, levels, config, summary, peers, entry, reason)


def _short(factor: str) -> str:
    return factor.replace("data.filter.", "").replace("data/filter", "filter")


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
    error = run_folder / "error.txt"
    message = error.read_text("utf-8", errors="replace").strip() if error.is_file() else ""
    return migrations.divergence_in_error(message)

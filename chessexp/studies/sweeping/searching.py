"""Finding each configuration's best settings with Optuna, in rounds of ordinary jobs.

Only the settings that were tried are stored. Their results are read from the trials' run folders,
so a search resumes as a study does, and trains again after an edit as a study does.
"""

import json
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from chessexp.caching import digest
from chessexp.config.search import Range, Search
from chessexp.config.stored import read_stored, read_versioned
from chessexp.errors import ChessexpError, did_you_mean
from chessexp.evaluation.metrics import ON_REQUEST, VALIDATION_METRICS
from chessexp.files import write_json
from chessexp.studies.sweeping.jobs import Job
from chessexp.studies.sweeping.sweep_file import Variant
from chessexp.training.run_folder import SUMMARY_FILE

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FEWEST_RANDOM_TRIALS = 4

Trial = dict[str, Any]  # key -> value
RunTrials = Callable[[list[Variant]], Sequence[Job]]  # runs them to their end


@dataclass
class Tried:
    trials: dict[str, list[Trial]] = field(default_factory=dict)  # by configuration


def find_best(
    search: Search, variants: Sequence[Variant], folder: Path, run: RunTrials, at_once: int
) -> dict[str, Trial]:
    """Give every configuration `search.trials` trials, `at_once` a round, and return its best."""
    _sign(search)  # refuses an unknown metric before any trial is trained
    configurations = {variant.configuration: variant for variant in variants}
    path = folder / f"trials-{digest(search.model_dump_json(include={'space'}).encode())}.json"
    tried = (read_stored(path, Tried, FORMAT_VERSION) or Tried()).trials
    costs: dict[str, list[float]] = {name: [] for name in configurations}
    while due := [name for name in configurations if len(costs[name]) < search.trials]:
        for name in due:
            earlier = tried.setdefault(name, [])
            if len(earlier) == len(costs[name]):  # else an earlier command drew this round
                count = min(at_once, search.trials - len(earlier))
                earlier += _suggest(search, earlier, costs[name], count)
        waiting = [(n, trial) for n in due for trial in tried[n][len(costs[n]) : search.trials]]
        write_json(path, {"format_version": FORMAT_VERSION, "trials": tried})
        jobs = run([configurations[n].as_trial(trial, search.seed) for n, trial in waiting])
        for (name, _), job in zip(waiting, jobs, strict=True):
            costs[name].append(_cost(search, job))
    return {name: _best(search, name, tried[name], costs[name]) for name in configurations}


def _suggest(search: Search, tried: list[Trial], costs: list[float], count: int) -> list[Trial]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = {key: _distribution(values) for key, values in search.space.items()}
    study = optuna.create_study()
    for trial, cost in zip(tried, costs, strict=True):
        drawn = {
            k: json.dumps(v) if isinstance(search.space[k], list) else v for k, v in trial.items()
        }
        study.add_trial(optuna.trial.create_trial(params=drawn, distributions=space, value=cost))
    asked, random = [], max(FEWEST_RANDOM_TRIALS, search.trials // 3)
    # Seeded by its number, a random trial is the same for every configuration and size of round.
    for number in range(len(tried), len(tried) + count):
        study.sampler = optuna.samplers.TPESampler(
            seed=search.seed + number, n_startup_trials=random, constant_liar=True
        )
        asked.append(study.ask(space).params)
    return [{key: _value(search.space[key], params[key]) for key in space} for params in asked]


def _distribution(values: Range | list[Any]) -> BaseDistribution:
    if isinstance(values, list):  # as text, since a choice may be a list or a mapping
        return CategoricalDistribution([json.dumps(value) for value in values])
    if all(isinstance(number, int) for number in (values.low, values.high, values.step or 1)):
        return IntDistribution(int(values.low), int(values.high), values.log, int(values.step or 1))
    return FloatDistribution(values.low, values.high, values.log, values.step)


def _value(values: Range | list[Any], drawn: Any) -> Any:
    if isinstance(values, list):
        return json.loads(drawn)
    if isinstance(drawn, int):
        return drawn
    # Few digits, so that a person can read it and type it; more where the range is narrow.
    narrowness = abs(drawn) / (values.high - values.low)
    digits = 10 if values.step else 3 + round(math.log10(1 + narrowness))
    return min(max(float(f"{drawn:.{digits}g}"), values.low), values.high)


def _sign(search: Search) -> int:
    """Return what turns the metric into a cost."""
    known = VALIDATION_METRICS | ON_REQUEST
    if search.metric not in known:
        hint = did_you_mean(search.metric, known) or "Use val/loss or val/top1."
        raise ChessexpError(f"search.metric={search.metric} is not a metric to search by. {hint}")
    return -1 if known[search.metric].higher_is_better else 1


def _cost(search: Search, job: Job) -> float:
    """A trial that diverged or cannot run counts as the worst, so that the search avoids it."""
    if job.has_diverged or (job.error and not job.is_trained):
        return math.inf
    summary = read_versioned(job.folder / SUMMARY_FILE)
    if summary is None:
        raise ChessexpError(f"The trial {job.name} is unfinished. The same command continues it.")
    metrics = summary["metrics"]
    if search.metric not in metrics:
        raise ChessexpError(
            f"search.metric={search.metric} was not logged by {job.name}. "
            f"{did_you_mean(search.metric, metrics) or 'Use val/loss or val/top1.'}"
        )
    value = metrics[search.metric]
    return math.inf if value is None else _sign(search) * value


def _best(search: Search, name: str, tried: list[Trial], costs: list[float]) -> Trial:
    best, owner = min(costs), name or "the study"
    if best == math.inf:
        raise ChessexpError(
            f"Every trial of {owner} diverged or could not run. Mend that, or narrow search.space."
        )
    trial = tried[costs.index(best)]
    settings = " ".join(f"{key}={value}" for key, value in trial.items())
    value = _sign(search) * best
    log.info(f"Best of {len(costs)} for {owner}: {settings} ({search.metric} {value:.4f})")
    return trial

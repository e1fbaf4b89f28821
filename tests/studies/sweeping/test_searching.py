import json
import math
from pathlib import Path

import pytest
import yaml

from chessexp.config.search import Search
from chessexp.errors import ChessexpError
from chessexp.studies.sweeping import launchers
from chessexp.studies.sweeping.jobs import Job
from chessexp.studies.sweeping.searching import find_best
from chessexp.studies.sweeping.sweep_file import Variant, expand, load_sweep
from tests.studies.sweep_support import chessexp, jobs_of, summary_of
from tests.training.training_support import TINY

pytestmark = pytest.mark.slow

STUDY = """\
arms: {encoder: {model: encoder}, decoder: {model: decoder}}
seeds: [1]
search:
  trials: 2
  space:
    optim.lr: {low: 1.0e-4, high: 1.0e-1, log: true}
"""


def test_each_configuration_gets_near_its_own_optimum_and_avoids_divergence(tmp_path):
    optimum, tried = {"a": 1e-3, "b": 2e-2}, []

    def run(trials):
        for trial in trials:
            tried.append(trial.factors)
            rate, heads = trial.factors["optim.lr"], trial.factors["size.heads"]
            score = -abs(math.log10(rate / optimum[trial.factors["arm"]])) - (heads != 4)
            folder = tmp_path / str(len(tried))
            folder.mkdir()
            result = "diverged.json" if rate > 0.1 else "summary.json"
            stored = {"format_version": 1, "metrics": {"val/top1": score}}
            (folder / result).write_text(json.dumps(stored))
            yield Job(folder, trial.configuration, ["train"], {})

    space = {"optim.lr": {"low": 1e-5, "high": 1.0, "log": True}, "size.heads": [2, 4]}
    search = Search(metric="val/top1", trials=40, space=space)
    variants = [Variant({"arm": f"arm={arm}"}, []) for arm in optimum]
    best = find_best(search, variants, tmp_path, lambda trials: list(run(trials)), at_once=3)
    assert [sum(trial["arm"] == arm for trial in tried) for arm in optimum] == [40, 40]
    for arm, rate in optimum.items():
        assert best[arm] == {"optim.lr": pytest.approx(rate, rel=0.3), "size.heads": 4}


def test_a_search_that_is_stopped_repeats_no_trial_and_its_best_is_run(
    shards, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text(STUDY)
    trained = []

    def run_here(jobs, parallel):
        for job in jobs:
            if len(trained) == 3 and not Path("stopped").exists():
                Path("stopped").touch()
                raise KeyboardInterrupt
            trained.append(job.folder)
            Job.read(job.folder).run()

    monkeypatch.setattr(launchers, "run_here", run_here)
    settings = [*TINY[1:], f"data.dir={shards}", "trainer.max_steps=4", "judge.stages=[]"]
    with pytest.raises(SystemExit):
        chessexp("sweep", "mine.yaml", *settings)
    chessexp("sweep", "outputs/mine")
    assert len(jobs_of(Path("outputs/mine"))) == 2
    assert len(trained) == len(set(trained)) == 4 + 2

    def stored(folder, name):
        return yaml.safe_load((folder / name).read_text())

    best = stored(Path("outputs/mine"), "study.json")["search"]["best"]
    for arm, final in zip(("encoder", "decoder"), trained[4:], strict=True):
        trials = [folder for folder in trained[:4] if folder.name.startswith(arm)]
        winner = min(trials, key=lambda f: stored(f, "summary.json")["metrics"]["val/loss"])
        rates = [stored(folder, "config.yaml")["optim"]["lr"] for folder in (winner, final)]
        assert rates == [best[arm]["optim.lr"]] * 2


def searched(shards, space, *more, trials=4):
    """Run a search whose epoch is a few steps, and return each trial's job."""
    Path("mine.yaml").write_text(f"seeds: [1]\nsearch: {{trials: {trials}, space: {space}}}")
    typed = [*TINY, f"data.dir={shards}", "budget.epochs=0.001", "judge.stages=[]"]
    chessexp("sweep", "mine.yaml", *typed, *more)
    return jobs_of(Path("outputs/mine/search"))


def test_a_search_over_a_filter_gives_all_one_budget_and_never_trains_twice(shards, launched):
    space = "{data/filter: [none, winner_only]}"
    trials = searched(shards, space)
    finals = jobs_of(Path("outputs/mine"))
    assert (len(trials), len(launched)) == (2, 3)
    seen = {summary_of(job)["positions_seen"] for job in (*trials.values(), *finals.values())}
    assert len(seen) == 1
    assert searched(shards, space, "--parallel=2") == trials
    chessexp("sweep", "outputs/mine")
    assert len(launched) == 3
    assert searched(shards, space, "--parallel=4", "hydra.sweep.dir=wide") == trials
    folders = [
        {path.name for path in Path(own).glob("search/*/")} for own in ("wide", "outputs/mine")
    ]
    assert folders[0] == folders[1]


def test_a_trial_that_cannot_run_counts_as_the_worst(shards, launched):
    trials = searched(shards, "{data.filter.min_elo: [3500, 0]}")
    assert trials["min_elo=3500 seed=0"]["state"] == "failed"
    listing = json.loads(Path("outputs/mine/study.json").read_text())
    assert listing["search"]["best"] == {"": {"data.filter.min_elo": 0}}
    assert launched == ["min_elo=0 seed=0", "decoder seed=1"]


def test_an_arm_is_added_to_a_searched_study(shards, launched):
    Path("mine.yaml").write_text(STUDY.replace("trials: 2", "trials: 1"))
    settings = [*TINY[1:], f"data.dir={shards}", "trainer.max_steps=2", "judge.stages=[]"]
    for arm in ("decoder", "encoder"):
        chessexp("sweep", "mine.yaml", *settings, f"arm={arm}")
    assert list(jobs_of(Path("outputs/mine"))) == ["encoder seed=1", "decoder seed=1"]
    assert len(launched) == 4


@pytest.mark.parametrize(
    ("old", "new", "typed", "message"),
    [
        ("trials: 2", "metric: top1", [], "a validation metric"),
        ("trials: 2", "trails: 2", [], "Did you mean search.trials"),
        ("1.0e-4", "0", [], "above 0"),
        ("low:", "lowest:", [], "low"),
        ("{low: 1.0e-4, high: 1.0e-1, log: true}", "0.1", [], r"search\.space\.optim\.lr must be"),
        ("optim.lr:", "data.min_elo:", [], "validated on other games"),
        ("", "", ["optim.lr=0.1"], "is searched"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, typed, message):
    (tmp_path / "mine.yaml").write_text(STUDY.replace(old, new))
    with pytest.raises(ChessexpError, match=message):
        expand(load_sweep(str(tmp_path / "mine.yaml")), typed)

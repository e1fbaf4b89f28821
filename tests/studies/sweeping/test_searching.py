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
from tests.studies.sweep_support import chessexp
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
            yield Job(folder, trial.name, ["train"], {})

    space = {"optim.lr": {"low": 1e-5, "high": 1.0, "log": True}, "size.heads": [2, 4]}
    search = Search(metric="val/top1", trials=40, space=space)
    variants = [Variant({"arm": arm, "seed": seed}, []) for arm in optimum for seed in (1, 2)]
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
    chessexp("sweep", "mine.yaml", *settings)
    assert len(trained) == len(set(trained)) == 4 + 2

    def stored(folder, name):
        return yaml.safe_load((folder / name).read_text())

    best = stored(Path("outputs/mine"), "study.json")["search"]["best"]
    for arm, final in zip(("encoder", "decoder"), trained[4:], strict=True):
        trials = [folder for folder in trained[:4] if folder.name.startswith(arm)]
        winner = min(trials, key=lambda f: stored(f, "summary.json")["metrics"]["val/loss"])
        rates = [stored(folder, "config.yaml")["optim"]["lr"] for folder in (winner, final)]
        assert rates == [best[arm]["optim.lr"]] * 2


@pytest.mark.parametrize(
    ("old", "new", "typed", "message"),
    [
        ("trials: 2", "metric: top1", [], "a validation metric"),
        ("trials: 2", "trails: 2", [], "Did you mean search.trials"),
        ("1.0e-4", "0", [], "above 0"),
        ("low:", "lowest:", [], "low"),
        ("{low: 1.0e-4, high: 1.0e-1, log: true}", "0.1", [], r"search\.space\.optim\.lr must be"),
        ("", "", ["optim.lr=0.1"], "is searched"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, typed, message):
    (tmp_path / "mine.yaml").write_text(STUDY.replace(old, new))
    with pytest.raises(ChessexpError, match=message):
        expand(load_sweep(str(tmp_path / "mine.yaml")), typed)

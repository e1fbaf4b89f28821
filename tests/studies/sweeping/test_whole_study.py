"""A study is all its runs, and its folder is enough to continue it."""

import json
import shutil
from pathlib import Path

import pytest

import chessexp as api
from chessexp.errors import ChessexpError
from chessexp.studies.reporting.report import build_report
from chessexp.studies.study_runs import read_study
from chessexp.studies.sweeping import planning
from chessexp.training.run_folder import read_stored_config
from tests.studies.sweep_support import chessexp, jobs_of, states_of, summary_of
from tests.support import ROOT, SAMPLE
from tests.training.training_support import TINY

pytestmark = pytest.mark.slow

STUDY = "arms: {all: {}, winners: {data/filter: winner_only}}\nseeds: [1]"
SHORT = [*TINY, "trainer.max_steps=2"]
JUDGED = ["judge.stages=[move_matching]", "judge.max_games=2"]
FOLDER = Path("outputs/mine")


@pytest.fixture(autouse=True)
def _with_a_study_file(launched):
    Path("mine.yaml").write_text(STUDY)


@pytest.fixture
def sweep(shards):
    def run(*more, length="trainer.max_steps=2"):
        typed = [*TINY, length, f"data.dir={shards}", "judge.stages=[]", *more]
        return {job["name"]: job for job in api.sweep("mine.yaml", typed)["jobs"]}

    return run


def report(folder=FOLDER):
    return build_report(read_study(folder))


def names(found):
    return [run["name"] for run in found["runs"]]


def test_a_command_adds_to_a_study(sweep, launched):
    sweep()
    jobs = sweep("seed=3", "arm=winners")
    assert list(jobs) == launched == ["all seed=1", "winners seed=1", "winners seed=3"]
    found = report()
    assert names(found) == ["all, seed=1", "winners, seed=1", "winners, seed=3"]
    assert found["superseded"] == 0
    assert api.sweep(FOLDER)["jobs"] == list(jobs.values())
    assert len(launched) == 3


def test_the_tests_follow_the_runs_that_the_study_has(launched):
    def sweep(*more):
        api.sweep("mine.yaml", [*SHORT, "judge.stages=[move_matching]", "judge.max_games=2", *more])
        runs = read_study(FOLDER).runs
        assert not read_study(FOLDER).mismatches.keys() - {None}
        return [len(run.judge_settings()["data"]) for run in runs]

    Path("mine.yaml").write_text("grid: {data.max_games: [200]}\nseeds: [1]")
    assert sweep() == [1]
    weights = (model := next(FOLDER.glob("*/model.safetensors"))).stat().st_mtime_ns
    assert sweep("data.max_games=300") == [2, 2]
    assert model.stat().st_mtime_ns == weights
    assert sweep("optim.lr=0.01") == [1]


def test_a_runs_name_and_budget_do_not_depend_on_what_else_was_launched(sweep, launched):
    [alone] = sweep("arm=winners", length="budget.epochs=0.001").values()
    run = read_stored_config(Path(alone["folder"]))["run"]
    assert (run["name"], run["configuration"]) == ("winners seed=1", "winners")
    assert names(report()) == ["winners, seed=1"]
    jobs = sweep(length="budget.epochs=0.001")
    assert jobs["winners seed=1"] == alone
    assert len({summary_of(job)["positions_seen"] for job in jobs.values()}) == 1
    assert read_study(FOLDER).baseline == {"arm": "all"}


def test_superseded_runs_are_counted_and_return_with_their_settings(sweep, launched):
    sweep()
    assert list(sweep("arm=all", "optim.lr=0.01")) == ["all seed=1"]
    found = report()
    assert found["superseded"] == 2
    assert any("leaves out 2 earlier runs" in warning for warning in found["warnings"])
    assert list(sweep("arm=all")) == ["all seed=1", "winners seed=1"]
    assert (report()["superseded"], len(launched)) == (1, 3)
    assert list(sweep("arm=all", "run.fresh=true")) == ["all seed=1", "winners seed=1"]
    api.sweep(FOLDER)
    assert (report()["superseded"], len(launched)) == (2, 4)


@pytest.mark.parametrize(("first", "level"), [("optim.lr=0.01", "0.01"), ("seed=1", None)])
def test_earlier_runs_become_a_level_of_a_new_factor(sweep, launched, first, level):
    [earlier] = sweep("arm=all", first).values()
    level = level or str(read_stored_config(Path(earlier["folder"]))["optim"]["lr"])
    sweep("arm=all", "optim.lr=0.02,0.03")
    sweep("arm=all", f"optim.lr={level}")
    assert read_study(FOLDER).levels == {"arm": ["all"], "optim.lr": [level, "0.02", "0.03"]}
    assert (report()["superseded"], len(launched)) == (0, 3)


def test_runs_on_several_sets_are_found_under_their_longer_names(launched):
    Path("mine.yaml").write_text("grid: {data.max_games: [200, 300]}\nseeds: [1]")
    typed = [*SHORT, "judge.stages=[]"]
    before = {job["folder"] for job in api.sweep("mine.yaml", [*typed, "optim.lr=0.01"])["jobs"]}
    Path("mine.yaml").write_text("grid: {data.max_games: [200, 300], optim.lr: [0.01]}\nseeds: [1]")
    assert {job["folder"] for job in api.sweep("mine.yaml", typed)["jobs"]} == before
    assert len(launched) == 2


def test_a_run_that_another_command_lists_meanwhile_is_kept(sweep, monkeypatch):
    sweep("arm=winners", "seed=2")
    theirs = (FOLDER / "study.json").rename("theirs.json")
    # It appears after this command has read the folder, and before it writes.
    monkeypatch.setattr(planning, "check_filters", lambda _: theirs.rename(FOLDER / "study.json"))
    assert list(sweep("arm=all")) == ["all seed=1", "winners seed=2"]


@pytest.mark.parametrize(
    ("arms", "typed"),
    [
        ("{a: {optim.lr: 0.1}, b: {optim.lr: 0.2}}", ["optim.lr=0.3"]),
        ("{a: {}, b: {data.filter.winner_only: false}}", ["arm=b"]),
        ("{a: {}, b: {trainer.log_every_n_steps: 7}}", []),
    ],
)
def test_two_arms_that_are_one_run_are_refused(sweep, launched, arms, typed):
    Path("mine.yaml").write_text(f"arms: {arms}")
    with pytest.raises(ChessexpError, match=r"“[ab]” and “[ab]” are the same run"):
        sweep(*typed)
    assert not FOLDER.exists()


def test_arms_that_keep_the_same_games_are_refused_and_other_judging_is_not(sweep, launched):
    Path("mine.yaml").write_text("grid: {data.min_elo: [1, 2]}\nsettings: {data.max_games: 200}")
    with pytest.raises(ChessexpError, match="are the same run"):
        api.sweep("mine.yaml", [*SHORT, "judge.stages=[]"])
    Path("mine.yaml").write_text("grid: {judge.play_for: [win, loss]}\nseeds: [1]")
    assert len({job["folder"] for job in sweep().values()}) == len(launched) == 2


def test_a_study_goes_on_after_it_and_its_data_have_moved(shards, launched, monkeypatch, capsys):
    manifest = shutil.copytree(shards, Path("lab/games")) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"source": ["/gone.pgn"]}))
    Path("lab/conf/experiment").mkdir(parents=True)
    Path("lab/conf/experiment/own.yaml").write_text("# @package _global_\noptim: {beta1: 0.5}")
    typed = [*SHORT, *JUDGED, "data.dir=lab/games", "experiment=own", "hydra.sweep.dir=lab/study"]
    api.sweep("mine.yaml", typed, config_dir="lab/conf")
    assert capsys.readouterr().out == ""
    Path("mine.yaml").unlink()
    shutil.rmtree("lab/conf")
    Path("far/away").mkdir(parents=True)
    study = Path("lab").rename("far/away/lab").resolve() / "study"

    chessexp("sweep", study, "seed=2", "arm=winners")
    assert launched[2:] == ["winners seed=2"]
    jobs = jobs_of(study)
    assert [line.split("  ")[0] for line in capsys.readouterr().out.splitlines()[1:]] == list(jobs)
    assert read_stored_config(Path(jobs["winners seed=2"]["folder"]))["optim"]["beta1"] == 0.5
    found = report(study)
    assert (len(found["runs"]), found["mismatches"], found["superseded"]) == (3, [], 0)

    Path("disk/of/a/colleague").mkdir(parents=True)
    games = (study.parent / "games").rename("disk/of/a/colleague/set")
    fingerprint = summary_of(jobs["all seed=1"])["data_fingerprint"]
    with pytest.raises(ChessexpError, match=f"needs the prepared set .*games .*{fingerprint}"):
        api.sweep(study)
    weights = {path: path.stat().st_mtime_ns for path in study.glob("*/model.safetensors")}
    api.sweep(study, [f"data.dir={games}", "judge.max_games=3"])
    assert {path: path.stat().st_mtime_ns for path in study.glob("*/model.safetensors")} == weights
    chessexp("judge", study, "judge.max_games=1")
    assert set(states_of(study).values()) == {"finished"}


def test_a_colleague_continues_from_the_same_games_and_no_others(launched, monkeypatch):
    games = shutil.copy(SAMPLE, SAMPLE.name)
    typed = [*SHORT, "judge.stages=[]", f"data.source={games}", "data.max_games=200", "arm=all"]
    api.sweep("mine.yaml", typed)
    Path("a/b/theirs").mkdir(parents=True)
    FOLDER.rename("a/b/theirs/copy")
    shutil.rmtree("outputs")
    Path(games).unlink()
    monkeypatch.chdir("a/b/theirs")
    Path("other.pgn").write_text(
        '[WhiteElo "2500"]\n[BlackElo "2500"]\n[Result "1-0"]\n\n1. e4 e5 2. Nf3 Nc6 1-0\n'
    )
    for typed in ([], ["data.source=other.pgn"]):
        with pytest.raises(ChessexpError, match="no set here has the same games"):
            api.sweep("copy", typed)
    jobs = api.sweep("copy", [f"data.source={SAMPLE}", "arm=winners"])["jobs"]
    assert [job["name"] for job in jobs] == launched == ["all seed=1", "winners seed=1"]
    with pytest.raises(ChessexpError, match="holds other games"):
        api.sweep("copy", ["data.source=other.pgn"])


def test_a_finished_run_does_not_leave_the_study_for_want_of_a_file(sweep, launched):
    sweep("arm=all")
    Path("start.safetensors").write_bytes(next(FOLDER.glob("*/model.safetensors")).read_bytes())
    Path("mine.yaml").write_text(
        STUDY.replace("data/filter: winner_only", "init_from: start.safetensors")
    )
    jobs = sweep()
    Path("start.safetensors").unlink()
    with pytest.raises(ChessexpError, match=r"cannot go on with winners.*start\.safetensors"):
        api.sweep(FOLDER, ["arm=all"])
    assert jobs_of(FOLDER) == jobs


def test_a_study_of_the_second_release_is_extended_by_its_file(as_released, launched):
    golden = ROOT / "tests/golden"
    study = shutil.copytree(golden / "release-2/outputs/second", Path("outputs/second"))
    with pytest.raises(ChessexpError, match=r"stores no definition\. Run its study file"):
        api.sweep(study)
    typed = [f"data.dir={golden / 'sets/first'}", "seed=2", "model.ratings=false"]
    api.sweep(golden / "release-2/second.yaml", typed)
    assert len(api.sweep(study)["jobs"]) == len(report(study)["runs"]) == 3
    assert launched == ["ratings=False seed=2"]


def test_a_urls_secrets_are_not_stored(sweep):
    sweep("arm=all", "+notes='https://me:hush@example.org/games.pgn?token=hush'")
    assert "hush" not in (FOLDER / "study.json").read_text()


def test_loose_runs_that_differ_only_in_code_are_not_pooled(shards):
    for seed in (1, 2, 3):
        api.train([*SHORT, f"data.dir={shards}", f"seed={seed}", f"hydra.run.dir=loose/{seed}"])
    assert read_study(Path("loose")).levels == {}
    record = json.loads(Path("loose/3/run.json").read_text())
    record["code"]["chessexp.models.blocks"] = "edited"
    Path("loose/3/run.json").write_text(json.dumps(record))
    seeds = {own["name"]: own["seeds"] for own in report(Path("loose"))["configurations"]}
    assert seeds == {"code=version 1": [1, 2], "code=version 2": [3]}

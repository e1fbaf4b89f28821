"""Judged results and the report in real offline W&B records."""

import csv
import json
import shutil

import pytest
import wandb

from chessexp.cli.main import main
from chessexp.evaluation.judging import read_judgement
from chessexp.studies.judging import judge_run
from tests.training.training_support import run
from tests.wandb_support import read_offline_runs

pytestmark = pytest.mark.slow

JUDGE = {
    "stages": ["move_matching", "openings", "match"],
    "max_games": 4,
    "opening_lines": 1,
    "opponent": "random",
    "match_games": 2,
    "measures": {"openings": {"positions": 5}},
}
LOGGED = ["logger=wandb", "trainer.max_steps=10", "run.study=trial", "data.holdout.players=0.1"]


@pytest.fixture(scope="module", autouse=True)
def wandb_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
            patch.setenv(variable, str(tmp_path_factory.mktemp("wandb")))
        yield


@pytest.fixture(scope="module")
def study(shards, tmp_path_factory, wandb_folders):
    folder = tmp_path_factory.mktemp("study")
    for name, lr in {"slow": 1e-4, "fast": 1e-2}.items():
        run(shards, folder / name, *LOGGED, f"optim.lr={lr}")
        judge_run(folder / name, JUDGE)
    main(["report", str(folder)])
    return folder


@pytest.fixture
def copy(study, tmp_path):
    return shutil.copytree(study, tmp_path / study.name, ignore_dangling_symlinks=True)


def latest_values(folder):
    parts = read_offline_runs(folder)
    assert len({part.id for part in parts}) == 1
    rows = [row for part in parts for row in (*part.history, part.summary)]
    return {key: value for row in rows for key, value in row.items()}


def table(part, key):
    stored = json.loads((part.files / part.values(f"{key}.path")[-1]).read_text())
    return [dict(zip(stored["columns"], row, strict=True)) for row in stored["data"]]


def test_each_run_holds_every_figure_of_runs_csv(study):
    with (study / "report/runs.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2
    for row in rows:
        logged, columns = latest_values(study / row["folder"]), list(row)
        figures = columns[columns.index("parameters") :]
        assert {"top1", "unseen_players/top1", "opening_rank", "match_score", "val/loss"} <= set(
            figures
        )
        for key in filter(row.get, figures):
            assert logged.get(f"test/{key}", logged.get(key)) == pytest.approx(float(row[key]))
        summary = read_judgement(study / row["folder"], "move_matching").summary
        unseen = read_judgement(study / row["folder"], "unseen_players/move_matching").summary
        for end in ("top1_low", "top1_high"):
            assert (logged[f"test/{end}"], logged[f"test/unseen_players/{end}"]) == (
                summary[end],
                unseen[end],
            )


def test_slices_and_ranks_are_tables_and_the_match_can_be_replayed(study):
    _, judged = read_offline_runs(study / "fast")
    assert (judged.group, judged.exit_code, judged.config["optim"]["lr"]) == ("trial", 0, 0.01)
    slices = {(row["metric"], row["label"]): row for row in table(judged, "test/slices")}
    stored = read_judgement(study / "fast", "move_matching").summary["slices"]["phase"]
    opening = slices["top1", "opening"]
    assert opening["low"] <= opening["value"] == pytest.approx(stored["opening"]["top1"])
    assert {"line", "color", "san", "rank"} <= set(table(judged, "test/opening_ranks")[0])
    assert len(list(judged.files.glob("media/html/test/replays*"))) == 2


def test_results_are_logged_again_only_when_they_change(copy):
    judge_run(copy / "fast", JUDGE)
    main(["report", str(copy)])
    assert (len(read_offline_runs(copy / "fast")), len(read_offline_runs(copy))) == (2, 1)
    for name in ("slow", "fast"):
        judge_run(copy / name, JUDGE | {"max_games": 2})
    main(["report", str(copy)])
    top1 = read_judgement(copy / "fast", "move_matching").summary["top1"]
    assert latest_values(copy / "fast")["test/top1"] == pytest.approx(top1)
    first, second = read_offline_runs(copy)
    assert first.id == second.id


def test_the_report_is_one_record_with_its_table_and_figures(study, capsys):
    [record] = read_offline_runs(study)
    report = json.loads((study / "report/report.json").read_text())
    assert (record.group, record.name) == ("trial", "report")
    differences = [row["difference"] for row in table(record, "report/comparisons")]
    assert differences == [row["difference"] for row in report["comparisons"]]
    for figure in (study / "report").glob("*.svg"):
        [path] = record.values(f"figures/{figure.stem}.path")
        assert (record.files / path).read_bytes().startswith(b"\x89PNG")
    main(["sync", str(study), "--dry-run", "--json"])
    assert len(json.loads(capsys.readouterr().out)["records"]) == 5


def test_the_dashboard_opens_on_the_primary_measure_and_names_only_what_is_logged(copy, capsys):
    def sections():
        main(["dashboard", str(copy), "--dry-run", "--json"])
        return json.loads(capsys.readouterr().out)["sections"]

    shown = sections()
    assert next(iter(shown.values()))[0] == "test/top1"
    metrics = {metric for own in shown.values() for metric in own}
    assert {"test/unseen_players/top1", "test/match_score", "val/top1", "train/loss"} <= metrics
    assert metrics <= latest_values(copy / "slow").keys()
    runs = [{"folder": name, "name": name, "overrides": {"arm": name}} for name in ("slow", "fast")]
    listing = {"format_version": 1, "factors": ["arm"], "runs": runs, "primary": "log_loss"}
    (copy / "study.json").write_text(json.dumps(listing))
    assert sections()["Results"][0] == "test/log_loss"


def test_a_failure_of_wandb_loses_no_judgement_and_is_made_good(copy, monkeypatch, capsys):
    def fail(*arguments, **keywords):
        raise BrokenPipeError("its service is gone")

    asked = JUDGE | {"stages": ["move_matching"], "max_games": 2}
    with monkeypatch.context() as patch:
        patch.setattr(wandb.Run, "log", fail)
        assert "move_matching" in judge_run(copy / "fast", asked)
    assert "W&B lacks the results (its service is gone)" in capsys.readouterr().err
    assert judge_run(copy / "fast", asked) == []
    top1 = read_judgement(copy / "fast", "move_matching").summary["top1"]
    assert read_offline_runs(copy / "fast")[-1].values("test/top1") == [pytest.approx(top1)]


def test_a_run_with_the_csv_logger_stays_out(shards, tmp_path):
    run(shards, tmp_path / "run", "trainer.max_steps=2")
    assert judge_run(tmp_path / "run", JUDGE | {"stages": ["move_matching"]})
    main(["report", str(tmp_path)])
    assert not list(tmp_path.rglob("wandb"))

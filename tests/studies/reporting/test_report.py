import csv
import json
import shutil
import statistics

import pytest

from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from chessexp.evaluation.judging import Judgement, write_judgement
from chessexp.studies.reporting.learning_curves import bundles_by_time, read_curves
from chessexp.studies.reporting.report import build_report
from chessexp.studies.study_runs import read_study
from chessexp.training.run_folder import RunRecord
from tests.studies.report_support import write_run, write_study

GRID = {"model": ["encoder", "decoder"], "data.filter.winner_only": [False, True]}
ODD_NAME = "=1+1 <img src=x onerror=alert(1)> | 5% $x_1$ & \\input{a}"


@pytest.fixture
def study(tmp_path):
    """The decoder is five points better, and the filter changes nothing."""
    return write_study(tmp_path, GRID, lambda model, _: 0.35 if model == "decoder" else 0.30)


def report_of(folder, *baselines):
    return build_report(read_study(folder), baselines)


def effect(report, factor, metric="top1"):
    [found] = [c for c in report["comparisons"] if (c["factor"], c["metric"]) == (factor, metric)]
    return found


@pytest.mark.slow
def test_a_real_effect_is_found_and_an_absent_one_is_not(study, capsys):
    main(["report", str(study), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (len(report["runs"]), report["warnings"], report["missing"]) == (12, [], [])
    for metric in ("top1", "top1_winner", "top1_loser"):
        model = effect(report, "model", metric)
        assert 0 < model["low"] < 0.05 < model["high"]
        assert (model["level"], model["verdict"]) == ("decoder", "better")
        assert (model["seeds"], model["pairs"], model["games"]) == (3, 6, 200)
    null = effect(report, "data.filter.winner_only")
    assert (null["level"], null["verdict"]) == ("true", "no detectable difference")
    assert null["high"] - null["difference"] < null["detectable"] < 0.03

    assert json.loads((study / "report/report.json").read_text()) == report
    for name in ("report.html", "report.md", "report.tex"):
        assert "no detectable difference (could see" in (study / "report" / name).read_text()
    with (study / "report/comparisons.csv").open() as file:
        assert [float(row["low"]) for row in csv.DictReader(file)] == [
            comparison["low"] for comparison in report["comparisons"]
        ]


def test_a_configuration_is_the_mean_and_spread_of_its_seeds(study):
    scores = []
    for run in ("run0", "run4", "run8"):
        games = json.loads((study / run / "judged/move_matching.json").read_text())["tallies"]
        scores.append(sum(hits for hits, _ in games["top1"].values()) / (200 * 80))
    row, mean = report_of(study)["configurations"][0], statistics.mean(scores)
    assert (row["name"], row["seeds"]) == ("model=encoder, winner_only=false", [1, 2, 3])
    assert row["metrics"]["top1"].pop("low") < mean < row["metrics"]["top1"].pop("high")
    assert row["metrics"]["top1"] == pytest.approx(
        {"mean": mean, "paired_mean": mean, "sd": statistics.stdev(scores), "runs": 3}
    )


def test_baselines_come_from_the_study_or_the_caller(tmp_path):
    scores = {"a": 0.3, "b": 0.4, "c": 0.5}
    write_study(tmp_path, {"arm": list(scores)}, scores.get, baseline={"arm": "b"})

    def verdicts(*baselines):
        found = [c for c in report_of(tmp_path, *baselines)["comparisons"] if c["metric"] == "top1"]
        return [(c["level"], c["verdict"], c["baseline"]) for c in found]

    assert verdicts() == [("a", "worse", "b"), ("c", "better", "b")]
    assert verdicts("c", "arm=a") == [
        ("a", "worse", "c"),
        ("b", "worse", "c"),
        ("b", "better", "a"),
    ]
    with pytest.raises(ChessexpError, match="arm=a, arm=b, arm=c"):
        verdicts("d")


def test_missing_runs_are_listed_and_their_partners_left_unpaired(study):
    shutil.rmtree(study / "run0")
    (study / "run5/summary.json").unlink()
    (study / "run11/summary.json").write_text("{")
    report = report_of(study)
    reasons = {run["folder"]: run["reason"] for run in report["missing"]}
    assert (reasons["run0"], reasons["run5"]) == ("not started", "unfinished")
    assert "damaged" in reasons["run11"]
    assert effect(report, "model")["pairs"] == 3


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"exam": "b"}, "judged on different data"),
        ({"positions_seen": 200_000}, "different budgets, from 100,000"),
        ({"held_out_fingerprint": "other"}, "validated on different data"),
        ({"data_fingerprint": "other"}, "trained on different prepared data"),
        ({"code_changed": ["nets/conv.py"]}, "seed=1 trained (nets/conv.py)"),
        ({"stopped_early": "max_time", "positions_seen": 5}, "stopped early (max_time)"),
        ({"judged": False}, "move_matching stage is missing for model=encoder"),
    ],
)
def test_a_run_that_is_not_like_the_others_gets_a_warning(study, change, warning):
    shutil.rmtree(study / "run0")
    write_run(study / "run0", 1, 0.3, **change)
    [found] = report_of(study)["warnings"]
    assert warning in found


def test_only_two_versions_of_one_module_get_a_warning(tmp_path):
    write_run(tmp_path / "a", 1, 0.3, code={"blocks": "1", "encoder": "2"})
    write_run(tmp_path / "b", 2, 0.3, code={"blocks": "1", "decoder": "3"})
    write_run(tmp_path / "old", 3, 0.3)
    assert report_of(tmp_path)["warnings"] == []
    write_run(tmp_path / "c", 4, 0.3, code={"blocks": "4", "encoder": "2"})
    [found] = report_of(tmp_path)["warnings"]
    assert "versions of the code in blocks. One version trained squares, seed=4." in found


@pytest.mark.slow
def test_a_stage_of_the_users_is_compared_in_every_file_and_a_part_of_the_loss_drawn(tmp_path):
    write_study(tmp_path, {"arm": ["a", "b"]}, lambda _: 0.3)
    for index in range(6):
        games = {str(game): [(game * index) % 3 + 5 * (index % 2), 20] for game in range(30)}
        tallies = {"slips": games, "top1": games, "never": {"0": [0, 0]}}
        judgement = Judgement(None, None, {"bands": [1, 2]}, None, {}, tallies, ["slips"])
        write_judgement(tmp_path / f"run{index}", "mine", judgement)
        (tmp_path / f"run{index}/metrics.csv").write_text("positions_seen,train/time\n1,2\n2,1")
    main(["report", str(tmp_path)])
    report = json.loads((tmp_path / "report/report.json").read_text())
    slips = effect(report, "arm", "slips")
    assert slips["low"] < 0.25 < slips["high"]
    assert (slips["verdict"], slips["games"], report["warnings"]) == ("worse", 30, [])
    assert effect(report, "arm", "mine/top1")["verdict"] == "better"
    assert effect(report, "arm", "top1")["games"] == 200
    for name in ("report.html", "report.md", "report.tex", "runs.csv", "comparisons.csv"):
        assert "slips" in (tmp_path / "report" / name).read_text()
    assert "Training loss: time" in (tmp_path / "report/train-time.svg").read_text()


def test_a_swept_budget_is_not_warned_about(tmp_path):
    write_study(tmp_path, {"budget.epochs": [1, 2]}, lambda _: 0.3, seeds=[1, 2])
    for index in (1, 3):
        shutil.rmtree(tmp_path / f"run{index}")
        write_run(tmp_path / f"run{index}", (index + 1) // 2, 0.3, positions_seen=200_000)
    assert report_of(tmp_path)["warnings"] == []


def test_results_of_earlier_weights_are_not_reported(study):
    (study / "run0/model.safetensors").write_bytes(b"trained further")
    report = report_of(study)
    assert "run0" not in [run["folder"] for run in report["runs"]]
    assert [(run["folder"], run["reason"]) for run in report["missing"]] == [("run0", "not judged")]


@pytest.mark.parametrize("seeds", [[1], [1, 2, 3]])
@pytest.mark.slow
def test_unjudged_runs_are_compared_on_validation(tmp_path, seeds, capsys):
    scores = {"a": 0.3, "b": 0.4}
    write_study(tmp_path, {"model": list(scores)}, scores.get, seeds=seeds, judged=False)
    main(["report", str(tmp_path)])
    printed, loss = capsys.readouterr(), effect(report_of(tmp_path), "model", "val/loss")
    assert "chessexp judge" in printed.err
    assert loss["difference"] == pytest.approx(-0.2, abs=0.02)
    assert loss["verdict"] == ("better" if len(seeds) > 1 else "no interval")
    assert ("one seed" in printed.out) == (len(seeds) == 1)


def test_factors_of_loose_runs_are_read_from_their_settings(tmp_path):
    for seed in (1, 2):
        for name, own in (("encoder", {"head": "independent"}), ("decoder", {})):
            config = {"model": {"name": name, **own}, "run": {"name": f"{name}{seed}"}}
            write_run(tmp_path / f"{name}{seed}", seed, 0.3, config=config)
    report = report_of(tmp_path)
    assert (report["factors"], effect(report, "model")["pairs"]) == (["model"], 2)
    assert len(report_of(tmp_path / "encoder1")["runs"]) == 1


def test_loose_runs_are_told_apart_by_the_callbacks_that_steer_them(tmp_path):
    averaging = {"callbacks.averaging._target_": "mine.Averaging"}
    for seed in (1, 2):
        for name, identity in (("a", {}), ("b", averaging)):
            folder = tmp_path / f"{name}{seed}"
            write_run(folder, seed, 0.3, config={"callbacks": {"watcher": {"into": str(folder)}}})
            RunRecord(identity).write(folder)
    report = report_of(tmp_path)
    assert (report["factors"], effect(report, "callbacks")["pairs"]) == (["callbacks"], 2)


def write_loose_runs(folder, *arms):
    """Each arm has the settings that it states, and the identity and length that those give."""
    for seed in (1, 2):
        for index, (config, identity, length) in enumerate(arms):
            write_run(folder / f"{index}-{seed}", seed, 0.3, config=config)
            RunRecord({"seed": seed, **identity}, length=length).write(folder / f"{index}-{seed}")


def epochs(count):
    return {"trainer": {"max_epochs": count}}, {}, {"trainer.max_epochs": count}


def one_epoch(config, identity):
    return config, identity, {"budget.epochs": 1}


@pytest.mark.parametrize(
    ("arms", "levels"),
    [
        ([epochs(1), epochs(8)], {"trainer.max_epochs": ["1", "8"]}),
        (
            [
                one_epoch({"calibrate_forecast": False}, {}),
                one_epoch({"calibrate_forecast": True}, {"calibrate_forecast": True}),
            ],
            {"calibrate_forecast": ["false", "true"]},
        ),
        (
            [
                one_epoch({"data": {"filter": {"where": {}}}}, {}),
                one_epoch(
                    {"data": {"filter": {"where": {"ply": {"max": 20}}}}},
                    {"data.filter.where.ply.max": 20},
                ),
            ],
            {"data.filter.where.ply.max": ["null", "20"]},
        ),
        (
            [one_epoch({"data": {"dir": name}}, {"data rows": [name * 8]}) for name in "ab"],
            {"data.dir": ["a", "b"]},
        ),
        (
            [one_epoch({"init_from": "last"}, {"init_from": digest}) for digest in ("12", "34")],
            {"init_from": ["last", "last 34"]},
        ),
        ([one_epoch({"data": {"dir": name}}, {"data rows": ["same"]}) for name in "ab"], {}),
        ([one_epoch({"trainer": {"devices": count}}, {}) for count in (1, 2)], {}),
    ],
)
def test_loose_runs_differ_by_exactly_what_their_identities_do(tmp_path, arms, levels):
    write_loose_runs(tmp_path, *arms)
    assert read_study(tmp_path).levels == levels


def test_folders_without_a_readable_study_are_refused(study, tmp_path_factory):
    with pytest.raises(ChessexpError, match="no finished run"):
        report_of(tmp_path_factory.mktemp("empty"))
    with pytest.raises(ChessexpError, match="not a folder"):
        report_of(study / "study.json")
    (study / "run0/judged/move_matching.json").write_text('{"format_version": 2}')
    with pytest.raises(ChessexpError, match="Upgrade"):
        report_of(study)


def test_curves_skip_blanks_and_keep_the_value_after_a_resume(tmp_path):
    write_run(tmp_path / "run", 1, 0.3)
    rows = "positions_seen,val/top1,val/loss\n10,0.1,3\n15,,\n20,0.2,nan\n20,0.25,2\n30"
    (tmp_path / "run/metrics.csv").write_text(rows)
    curves = read_curves(read_study(tmp_path).runs[0])
    assert (curves["val/top1"], curves["val/loss"]) == ({10: 0.1, 20: 0.25}, {10: 3, 20: 2})


def timed_study(folder, decoder_speed):
    """The first interval of each run is slow, as it is when the step is compiled."""
    write_study(folder, {"model": ["encoder", "decoder"]}, lambda _: 0.3)
    for run in read_study(folder).runs:
        speed = decoder_speed if run.configuration == "decoder" else 100
        rows = f"100,,1\n200,0.1,{speed}\n400,0.2,{speed}\n"
        header = "positions_seen,val/top1,train/positions_per_second\n"
        (run.folder / "metrics.csv").write_text(header + rows)


def timed_curves(folder):
    labels = {"encoder": "encoder", "decoder": "decoder"}
    bundles = bundles_by_time(read_study(folder), labels)
    return {bundle.label: bundle.finished[1] for bundle in bundles}


@pytest.mark.slow
def test_configurations_of_different_speed_are_also_drawn_by_time(tmp_path):
    timed_study(tmp_path, decoder_speed=50)
    assert timed_curves(tmp_path) == {"encoder": {2: 0.1, 4: 0.2}, "decoder": {4: 0.1, 8: 0.2}}
    main(["report", str(tmp_path), "--output", str(tmp_path / "report")])
    [figure] = tmp_path.glob("report/**/val-top1-by-time.svg")
    assert "seconds" in figure.read_text()


def test_time_is_not_drawn_for_like_speeds_or_unlike_hardware(tmp_path):
    timed_study(tmp_path / "alike", decoder_speed=90)
    assert timed_curves(tmp_path / "alike") == {}
    timed_study(tmp_path / "mixed", decoder_speed=50)
    summary = tmp_path / "mixed/run0/summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"devices": 8}))
    assert timed_curves(tmp_path / "mixed") == {}


@pytest.fixture(scope="module")
def odd_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    write_study(folder, {"arm": ["[plain]", ODD_NAME]}, lambda _: 0.3, name=ODD_NAME)
    main(["report", str(folder), "--output", str(folder / "elsewhere")])
    return folder / "elsewhere"


@pytest.mark.slow
def test_names_stay_text_in_csv_markdown_and_latex(odd_report):
    with (odd_report / "configurations.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["[plain]", f"'{ODD_NAME}"]
    assert (
        r"\<img src=x onerror=alert(1)\> \| 5% \$x\_1\$" in (odd_report / "report.md").read_text()
    )
    latex = (odd_report / "report.tex").read_text()
    assert r"5\% \$x\_1\$ \& \textbackslash{}input\{a\}" in latex
    assert "\n[plain]" not in latex


@pytest.mark.browser
def test_the_page_stands_alone_in_a_browser_at_phone_width(odd_report, tmp_path):
    alone = shutil.copy(odd_report / "report.html", tmp_path)
    from tests.serving.serving_support import chromium  # imports torch

    with chromium() as browser:
        page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"file://{alone}")
        assert page.inner_text("h1") == ODD_NAME
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert requests == [f"file://{alone}"]

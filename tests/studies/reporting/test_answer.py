"""The winner, divergence, interactions, slices and scaling, from made-up study folders."""

import json
import math
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from chessexp.evaluation.judging import read_judgement, write_judgement
from chessexp.studies.reporting.report import build_report
from chessexp.studies.reporting.tables import contrasts, finding
from chessexp.studies.study_runs import read_study
from tests.studies.report_support import write_study


def report_of(folder):
    return build_report(read_study(folder))


def amend(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def top1(rows):
    return [row for row in rows if row["metric"] == "top1"]


pytestmark = pytest.mark.slow


@pytest.fixture
def arms(tmp_path):
    scores = {"old": 0.3, "good": 0.4, "twin": 0.4}
    return write_study(tmp_path, {"arm": list(scores)}, scores.get)


def test_the_best_two_are_compared_though_neither_is_the_baseline(arms):
    report = report_of(arms)
    best = report["best"]
    assert ({best["name"], *best["ties"]}, best["metric"]) == ({"good", "twin"}, "top1")
    assert [(rival["name"], rival["beaten"]) for rival in best["rivals"]][1] == ("old", True)
    assert report["answer"][0].startswith("No clear winner")


def test_the_primary_measure_decides_in_its_own_direction(tmp_path):
    scores = {"a": 0.3, "b": 0.4}
    write_study(tmp_path, {"arm": list(scores)}, scores.get)
    for index in range(6):
        amend(
            tmp_path / f"run{index}/summary.json", metrics={"val/loss": index % 2 + index**2 / 999}
        )
    assert report_of(tmp_path)["answer"][0].startswith("The winner is “b”")
    amend(tmp_path / "study.json", primary="val/loss")
    report = report_of(tmp_path)
    assert (report["best"]["name"], report["best"]["ties"]) == ("a", [])
    assert "lower is better" in report["answer"][0]
    assert "val/loss" in [row["metric"] for row in report["comparisons"]]
    amend(tmp_path / "study.json", primary="match_score")
    report = report_of(tmp_path)
    assert "match_score, so top1 stands in" in report["warnings"][0]
    assert report["answer"][0].startswith("No winner yet: “b” leads")


def test_one_seed_names_no_winner(tmp_path):
    write_study(tmp_path, {"arm": ["a", "b"]}, {"a": 0.3, "b": 0.5}.get, seeds=[1])
    best = report_of(tmp_path)["best"]
    assert (best["is_winner"], best["ties"], best["untested"]) == (False, [], ["a"])


OLD_ERROR = "Training diverged: the loss or the weights are not finite by step 40. Earlier"


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("diverged.json", {"format_version": 1, "step": 40, "message": "not finite"}),
        ("error.txt", OLD_ERROR),
        ("summary.json", {"format_version": 1, "metrics": {"val/top1": 0.1, "val/loss": None}}),
        ("summary.json", {"format_version": 1, "metrics": {"train/loss": math.nan}}),
    ],
)
def test_no_verdict_hides_a_diverged_seed(tmp_path, file, content):
    write_study(tmp_path, {"arm": ["a", "b"]}, {"a": 0.3, "b": 0.6}.get)
    (tmp_path / "run3/summary.json").unlink()
    (tmp_path / "run3" / file).write_text(content if file == "error.txt" else json.dumps(content))
    report = report_of(tmp_path)
    assert report["diverged"] == ["b, seed=2"]
    assert report["divergences"][0]["step"] == (None if file == "summary.json" else 40)
    assert {row["verdict"] for row in report["comparisons"]} == {"diverged"}
    assert finding(contrasts(report)[0]).startswith(
        "Of its runs, 1 diverged. Among the rest: better"
    )
    assert (report["best"]["name"], report["best"]["ties"]) == ("a", ["b"])
    assert "Diverged: “b” (1 of 3 seeds)." in report["answer"]


def test_another_failure_is_no_divergence_and_a_study_of_divergences_says_so(arms):
    for folder in arms.glob("run*"):
        (folder / "summary.json").unlink()
        (folder / "error.txt").write_text("Out of memory" if folder.name == "run0" else OLD_ERROR)
    with pytest.raises(ChessexpError, match="1 unfinished, 8 diverged"):
        report_of(arms)


def test_only_budgets_that_an_arm_does_not_set_are_warned_about(arms):
    for index in range(9):
        epochs = 3 if index % 3 == 2 else 1
        config = f"seed: {index // 3 + 1}\nbudget: {{epochs: {epochs}}}"
        (arms / f"run{index}/config.yaml").write_text(config)
        amend(arms / f"run{index}/summary.json", positions_seen=1000 * epochs)
    amend(arms / "study.json", purposeful_budgets=True)
    assert report_of(arms)["warnings"] == []
    amend(arms / "run1/summary.json", positions_seen=500)
    assert "from 500 positions" in report_of(arms)["warnings"][0]


def test_slices_of_an_earlier_release_get_intervals_over_seeds(arms):
    for index in range(9):
        judged = read_judgement(arms / f"run{index}", "move_matching")
        rates = {"phase": {"endgame": {"top1": 0.3 + 0.1 * (index % 3) + index**2 / 9999}}}
        old = replace(judged, summary=judged.summary | {"slices": rates})
        write_judgement(arms / f"run{index}", "move_matching", old)
    good, _ = report_of(arms)["slices"]
    assert (good["label"], good["games"], good["verdict"]) == ("endgame", 0, "better")


def test_each_learning_rate_gets_its_own_scaling_law(tmp_path):
    write_study(
        tmp_path, {"optim.lr": [1, 2], "size.width": [1, 2, 3, 4]}, lambda *_: 0.3, judged=False
    )
    assert report_of(tmp_path)["scaling"] == []
    rng = np.random.default_rng(0)
    for index in range(24):
        parameters = 10 ** (4 + index % 4)
        loss = 1.5 + 20 * parameters ** -(0.3 if index % 8 < 4 else 0.2) + rng.normal(0, 0.003)
        amend(
            tmp_path / f"run{index}/summary.json", parameters=parameters, metrics={"val/loss": loss}
        )
    laws = report_of(tmp_path)["scaling"]
    assert [law["axis"] for law in laws] == ["parameters"] * 2 + ["compute"] * 2
    for law, exponent in zip(laws, (0.3, 0.2) * 2, strict=True):
        assert exponent - 0.03 < law["low"] < exponent < law["high"] < exponent + 0.03


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A filter is worth +5.0 points at one rate and -6.1 at another, and the third diverges."""
    folder = tmp_path_factory.mktemp("crossed")
    levels = {"optim.lr": [0.001, 0.01, 0.1], "data.filter.winner_only": [False, True]}
    write_study(folder, levels, lambda lr, on: 0.35 + on * (0.05 if lr == 0.001 else -0.061))
    for index in range(18):
        run = folder / f"run{index}"
        judged = read_judgement(run, "move_matching")
        phases = {
            "opening": {"top1": judged.tallies["top1_winner"]},
            "endgame": {"top1": {"7": [10 + 5 * (index % 2) + index / 99, 40]}},
        }
        write_judgement(run, "move_matching", replace(judged, slices={"phase": phases}))
        if index % 6 > 3:
            amend(run / "summary.json", metrics={"val/loss": None})
    shutil.copytree(folder / "run0", folder / "search/trial-0")
    search = {"metric": "val/loss", "trials": 12, "best": {"all": {"optim.weight_decay": 0.01234}}}
    amend(folder / "study.json", description="Do winners teach more?", search=search)
    (folder / "report").mkdir()
    for name, text in {".figures": "gone.svg", "gone.svg": "", "mine.svg": ""}.items():
        (folder / "report" / name).write_text(text)
    main(["report", str(folder)])
    return folder / "report"


def test_crossing_effects_are_given_at_each_level_in_place_of_their_average(written):
    report = json.loads((written / "report.json").read_text())
    [found] = top1(report["interactions"])
    assert found["factors"] == ["optim.lr", "data.filter.winner_only"]
    assert found["low"] < -0.111 < found["high"] < 0
    average = top1(report["comparisons"])[-1]
    assert average["verdict_of_finished"] == "depends on optim.lr"
    parts = [row for row in top1(report["effects_by_level"]) if "optim.lr" in row["where"]]
    assert [row["verdict"] for row in parts] == ["better", "worse"]
    assert [row["difference"] for row in parts] == pytest.approx([0.05, -0.061], abs=0.01)
    titles = [contrast.title for contrast in contrasts(report)]
    assert "winner only: on against off, with learning rate 0.001" in titles
    assert "winner only: on against off" not in titles


def test_a_slice_has_a_paired_interval_unless_it_is_one_game(written):
    report = json.loads((written / "report.json").read_text())
    opening, endgame = (row for row in report["slices"] if row["where"] == {"optim.lr": "0.001"})
    assert 0 < opening["low"] < 0.05 < opening["high"]
    assert (opening["games"], endgame["low"], endgame["verdict"]) == (200, None, "no interval")


@pytest.mark.parametrize("name", ["report.html", "report.md", "report.tex"])
def test_every_format_has_it_all_in_readable_names(written, name):
    text = (written / name).read_text().replace("\\", "")
    for said in (
        "The winner is",
        "3 of 3 seeds",
        "device-hours",
        "endgame",
        "interaction",
        "0.0123",
        "12 trials",
    ):
        assert said in text
    assert not re.search(r"optim\.|data\.filter|winner_only|lr=", text)


def test_each_figure_is_a_pdf_and_an_svg_and_only_stale_ones_are_removed(written):
    figures = {"ranking", "grid", "against-optim-lr", "effects-top1", "slices-top1-phase"}
    figures |= {"val-top1", "val-loss", "train-loss"}
    assert {path.stem for path in written.glob("*.svg")} == figures | {"mine"}
    assert {path.stem for path in written.glob("*.pdf")} == figures
    assert b"/Type3" not in (written / "ranking.pdf").read_bytes()


@pytest.mark.browser
def test_the_page_fits_a_phone_with_every_table_open_and_has_a_dark_theme(written):
    from tests.serving.serving_support import chromium  # imports torch

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800}, color_scheme="dark")
        page.goto((written / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        widths = page.evaluate(
            "[...document.querySelectorAll('html, table')].map(e => e.scrollWidth)"
        )
        assert max(widths) <= 390
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 20, 20)"
        assert page.inner_text("body").split("\n\n")[1] == "Do winners teach more?"

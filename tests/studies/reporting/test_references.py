"""Reference players in a report, from made-up judgements."""

import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from chessexp.evaluation.game_sources import TRAINED_ON
from chessexp.evaluation.judging import read_judgement, write_judgement
from chessexp.studies.listing import reference_folder
from chessexp.studies.reporting import figures
from chessexp.studies.reporting.report import build_report
from chessexp.studies.reporting.report_files import latex, report
from chessexp.studies.study_runs import read_study
from tests.studies.report_support import write_arms, write_run

ODD = r"[5%] $a_b$ & \input{x}"


def add_reference(study, name, top1, player="pretrained", **options):
    folder = reference_folder(study, name)
    write_run(folder, 0, top1, **options)
    judged = read_judgement(folder, "move_matching")
    write_judgement(folder, "move_matching", replace(judged, model=f"{player} 0123"))
    for path in folder.glob("*.*"):
        path.unlink()
    listing = json.loads((study / "study.json").read_text())
    listing.setdefault("references", {})[name] = player
    (study / "study.json").write_text(json.dumps(listing))


def by_game(folder):
    tally = read_judgement(folder, "move_matching").tallies["top1"]
    return np.array([total / count for total, count in tally.values()])


def against(found, name, metric="top1"):
    wanted = {"factor": "reference", "baseline": name, "metric": metric}.items()
    return {row["level"]: row for row in found["comparisons"] if wanted <= row.items()}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references") / "my study"
    write_arms(folder, {"small": [0.3] * 3, "large": [0.4] * 3})
    add_reference(folder, "maia", 0.5, "uci:lc0 --weights=maia.pb.gz")
    add_reference(folder, ODD, 0.35)
    return folder


def test_each_configuration_is_paired_with_each_reference_which_never_wins(study):
    found = build_report(read_study(study))
    assert (found["best"]["name"], found["best"]["is_winner"]) == ("large", True)
    assert [rival["name"] for rival in found["best"]["rivals"]] == ["small"]
    assert [own["name"] for own in found["references"]] == ["maia", ODD]
    assert found["warnings"] == []
    maia = by_game(reference_folder(study, "maia")).mean()
    assert found["references"][0]["metrics"]["top1"] == pytest.approx(maia)
    for arm, row in against(found, "maia").items():
        own = np.mean([by_game(study / f"{arm}-{seed}") for seed in (1, 2, 3)])
        assert row["low"] < row["difference"] == pytest.approx(own - maia)
        assert (row["seeds"], row["games"], row["verdict"]) == (3, 200, "worse")
    verdicts = {arm: row["verdict"] for arm, row in against(found, ODD).items()}
    assert verdicts == {"small": "worse", "large": "better"}
    assert any("“large” trails the reference “maia”" in sentence for sentence in found["answer"])
    places = [line.place for line in figures.reference_lines(found, "top1")]
    assert places == pytest.approx([100 * own["metrics"]["top1"] for own in found["references"]])


def test_with_one_seed_the_intervals_are_students(tmp_path):
    write_arms(tmp_path, {"only": [0.3]})
    add_reference(tmp_path, "other", 0.31)
    found = build_report(read_study(tmp_path))
    own, other = by_game(tmp_path / "only-1"), by_game(reference_folder(tmp_path, "other"))
    row, mean = against(found, "other")["only"], found["configurations"][0]["metrics"]["top1"]
    paired = stats.ttest_rel(own, other).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(paired)
    alone = stats.ttest_1samp(own, 0).confidence_interval()
    assert (mean["low"], mean["high"]) == pytest.approx(alone)
    assert not found["best"]["is_winner"]


@pytest.mark.parametrize("fault", ["other games", "another player", "not judged"])
def test_a_reference_that_has_not_met_the_test_is_not_compared(tmp_path, fault):
    write_arms(tmp_path, {"small": [0.3] * 3, "large": [0.4] * 3})
    add_reference(tmp_path, "maia", 0.5, exam="b" if fault == "other games" else "a")
    if fault == "another player":
        listing = tmp_path / "study.json"
        listing.write_text(listing.read_text().replace("pretrained", "pretrained@rating=1200"))
    if fault == "not judged":
        shutil.rmtree(tmp_path / "references")
    found = build_report(read_study(tmp_path))
    assert (found["references"][0]["metrics"], against(found, "maia")) == ({}, {})
    assert found["best"]["is_winner"]
    [warning] = found["warnings"]
    assert re.search("reference maia .* move_matching.*chessexp judge", warning)


def test_nor_is_one_that_left_out_games_which_it_trained_on(tmp_path):
    write_arms(tmp_path, {"only": [0.3]})
    add_reference(tmp_path, "old", 0.5)
    folder = reference_folder(tmp_path, "old")
    judged = read_judgement(folder, "move_matching")
    write_judgement(folder, "move_matching", replace(judged, exam=judged.exam | {TRAINED_ON: 2}))
    found = build_report(read_study(tmp_path))
    assert against(found, "old") == {}
    [warning] = found["warnings"]
    assert "old may have trained on test games" in warning


def test_report_tex_opens_with_a_table_for_a_paper(study):
    found = build_report(read_study(study))
    table = latex(found, []).partition(r"\end{table}")[0]
    caption = re.search(r"\\caption\{(.*)\}\\label\{tab:my-study\}", table)[1]
    assert len(caption) < 160
    _, configurations, references = table.split(r"\midrule")
    large = found["configurations"][1]["metrics"]["top1"]
    mean, margin = 100 * large["mean"], 100 * (large["high"] - large["mean"])
    assert rf"large & 3 & \textbf{{{mean:.2f}}}\,{{\scriptsize$\pm${margin:.2f}}}" in configurations
    assert r"{[}5\%{]} \$a\_b\$ \& \textbackslash{}input\{x\} & --" in references
    assert (table.count(r"\textbf"), references.count(r"\pm")) == (1, 2)


@pytest.mark.slow
def test_every_format_has_the_references(study, tmp_path):
    found = report(study, output=tmp_path)
    assert "maia (reference): " in (tmp_path / "ranking.svg").read_text()
    assert "against maia" in (tmp_path / "references-top1.svg").read_text()
    assert "maia" not in (tmp_path / "effects-top1.svg").read_text()
    for name in ("report.html", "report.md", "report.tex"):
        assert "large against maia" in (tmp_path / name).read_text()
    with (tmp_path / "references.csv").open() as file:
        maia, _ = csv.DictReader(file)
    assert float(maia["top1"]) == found["references"][0]["metrics"]["top1"]
    assert not (study / "wandb").exists()

"""`report A B`"""

import json
from pathlib import Path

import pytest

import chessexp
from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from chessexp.studies.reporting.report import build_report
from chessexp.studies.study_runs import read_studies
from tests.studies.report_support import write_arms, write_study


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_studies_with_other_arms_are_compared_under_their_names(capsys):
    write_arms(Path("paper"), {"plain": [0.40] * 3, "wide": [0.42] * 3})
    write_arms(Path("later"), {"plain": [0.41, 0.41, "unfinished"], "deep": [0.47] * 3})
    main(["report", "paper", "later", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["best"]["name"] == "later: deep"
    [row] = (
        r for r in found["comparisons"] if (r["level"], r["metric"]) == ("later: deep", "top1")
    )
    assert (row["baseline"], row["verdict"]) == ("paper: plain", "better")
    assert row["difference"] == pytest.approx(0.07, abs=0.01)
    assert [run["name"] for run in found["missing"]] == ["later: plain-3"]
    assert "later: deep" in Path("paper-vs-later/report/report.md").read_text()
    assert not Path("paper/report").exists()


def test_with_the_same_configurations_the_study_is_a_factor():
    levels, folders = {"model": ["encoder", "decoder"]}, [Path("old/x"), Path("new/x")]
    for folder, top1 in zip(folders, (0.4, 0.45), strict=True):
        write_study(folder, levels, lambda model, top1=top1: top1)
    rows = build_report(read_studies(folders))["comparisons"]
    [row] = (row for row in rows if (row["factor"], row["metric"]) == ("study", "top1"))
    assert (row["level"], row["baseline"], row["pairs"]) == ("new/x", "old/x", 6)
    assert row["difference"] == pytest.approx(0.05, abs=0.01)


def test_studies_that_share_no_test_are_refused_with_the_remedy():
    for name in "ab":
        write_arms(Path(name), {"plain": [0.4] * 2}, exam=name)
    with pytest.raises(ChessexpError, match=r"share no test.*`chessexp judge a b "):
        chessexp.report("a", "b")
    with pytest.raises(ChessexpError, match="named twice"):
        chessexp.report("a", "a")

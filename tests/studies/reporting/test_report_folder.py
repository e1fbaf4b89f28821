"""`report` replaces its own earlier files, and no others."""

import json
import shutil

import pytest

import chessexp
from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from tests.studies.report_support import write_arms

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """With no curves, since figures are slow to draw."""
    folder = write_arms(tmp_path_factory.mktemp("study"), {"a": [0.3, 0.3], "b": [0.4, 0.4]})
    for path in folder.glob("*/metrics.csv"):
        path.unlink()
    chessexp.report(folder)
    return folder


@pytest.fixture
def copy(study, tmp_path):
    """A report as another machine wrote it: this one has no record of its files."""
    return shutil.copytree(study / "report", tmp_path / "paper")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["report.tex", "report.json", "ranking.pdf"])
def test_a_file_of_the_users_stops_it_before_it_writes_any(study, tmp_path, name):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(ChessexpError, match=f"{name} exists.*--overwrite"):
        chessexp.report(study, output=tmp_path)
    assert contents(tmp_path) == {name: b"[1]"}


def test_an_edit_is_kept_until_overwrite_and_the_command_prints_what_the_function_returns(
    study, copy, capsys
):
    (copy / "report.tex").write_text("edited")
    before = contents(copy)
    with pytest.raises(ChessexpError, match=r"report\.tex"):
        chessexp.report(study, output=copy)
    assert contents(copy) == before

    flags = ["--output", str(copy), "--baseline", "b", "--baseline", "arm=a"]
    main(["report", str(study), *flags, "--overwrite", "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["comparisons"][0]["baseline"] == "b"
    assert "tabular" in (copy / "report.tex").read_text()
    assert chessexp.report(study, output=copy, baseline=["b", "arm=a"]) == printed


def test_a_copied_report_is_replaced_and_an_edited_stale_figure_stays(study, copy):
    (copy / "effects-top1.svg").rename(copy / "gone.svg")
    (copy / "effects-top1.pdf").write_text("edited")
    (copy / "effects-top1.pdf").rename(copy / "gone.pdf")
    listed = copy / ".figures"
    listed.write_text(listed.read_text().replace("effects-top1.", "gone."))
    chessexp.report(study, output=copy, baseline="b")
    assert [path.name for path in copy.glob("gone.*")] == ["gone.pdf"]
    assert json.loads((copy / "report.json").read_text())["comparisons"][0]["baseline"] == "b"


def test_a_report_of_the_first_version_is_replaced_but_no_figure_that_it_did_not_list(study, copy):
    (copy / ".figures").write_text("ranking.svg\nranking.pdf\neffects-top1.svg")
    with pytest.raises(ChessexpError, match=r"effects-top1\.pdf"):
        chessexp.report(study, output=copy)
    (copy / "effects-top1.pdf").unlink()
    (copy / "report.md").write_text("in an older layout")
    chessexp.report(study, output=copy)
    assert "## Results" in (copy / "report.md").read_text()

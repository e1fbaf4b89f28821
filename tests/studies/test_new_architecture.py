"""docs/new-architecture.md, from its own files and commands, through real sweeps and engines."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml

from chessexp.config.compose import flatten
from chessexp.evaluation.measures import known_metrics
from chessexp.notation.phases import game_phase
from chessexp.studies.reporting.learning_curves import CURVES
from chessexp.training.callbacks.measuring import OpeningRank, StockfishMatch
from chessexp.training.tracking import workspace
from tests.datamodules.loader_support import make_games
from tests.support import ROOT, code_blocks, run_chessexp

pytestmark = [pytest.mark.slow, pytest.mark.engine]

GUIDE = ROOT / "docs/new-architecture.md"
PAGE = GUIDE.read_text(encoding="utf-8")
FILES = dict(re.findall(r"^`(\w+/\S+)`\n\n```\w+\n(.*?)```", PAGE, re.M | re.S))
SMALLER = """
    seed=1 budget.positions=128 data.batch_size=16 size.width=16 size.layers=1 size.heads=2
    data.min_elo=0 logger=csv judge.games=test.pgn judge.book=games.pgn judge.opening_lines=2
    judge.max_games=6 judge.match_games=4 judge.collapse_positions=3 judge.collapse_nodes=500
""".split()  # noqa: SIM905


def follow(home, package, *overrides):
    """Write the package's files, run its commands, and return its study's folder."""
    for name, text in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    # Few of these games reach an endgame, so the test gets those that do.
    new = sorted(make_games(300, 1), key=lambda g: game_phase(g.end().parent.board()) != "endgame")
    for name, games in (("test.pgn", new[:6]), ("games.pgn", make_games(300))):
        (home / name).write_text("\n\n".join(map(str, games)), encoding="utf-8")
    [block] = (block for block in code_blocks(GUIDE, "sh") if f"./{package}" in block)
    install, *commands = map(shlex.split, block.splitlines())

    # Into a folder of its own and without the network, so that the environment stays as it is.
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--target", "site", install[-1]]
    subprocess.run([sys.executable, "-m", *install[:2], "-q", *offline], cwd=home, check=True)
    search_path = [str(home / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(search_path),
        "XDG_CACHE_HOME": str(home / "cache"),
    }
    for _, *words in commands:
        smaller = [*SMALLER, *overrides] if words[0] == "sweep" else []
        run_chessexp(*words, *smaller, cwd=home, env=environment)
    return home / commands[-1][-1]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    smaller = ("data.source=games.pgn", "judge.opponent=random")
    return follow(tmp_path_factory.mktemp("newcomer"), "convnet", *smaller)


def test_the_page_leads_to_a_report_on_the_new_architecture(study):
    report = json.loads((study / "report/report.json").read_text())
    assert [run["model"] for run in report["runs"]] == ["encoder", "convnet"]
    assert report["missing"] == []
    assert [warning for warning in report["warnings"] if "one seed" not in warning] == []
    compared = {c["metric"]: c for c in report["comparisons"]}
    assert {"top1", "top1_winner", "match_score", "loss_behind", "book_top1"} <= compared.keys()
    encoder, convnet = (run["metrics"]["top1"] for run in report["runs"])
    assert compared["top1"]["difference"] == pytest.approx(convnet - encoder)
    assert compared["top1"]["low"] < convnet - encoder < compared["top1"]["high"]
    by_time = (study / "report/val-top1-by-time.svg").exists()  # only if the speeds differed
    assert (study / "report/report.html").read_text().count("data:image/svg+xml") == 2 + by_time


def test_the_report_and_dashboard_ask_only_for_what_runs_log(study):
    run = next(study.glob("model=encoder_seed=*"))  # the ConvNet has no illegal rate to log
    with (run / "metrics.csv").open() as file:
        logged = set(next(csv.reader(file)))
    logged |= {f"openings/{name}" for name in OpeningRank.logged}
    logged |= {f"match/{name}" for name in StockfishMatch.logged}
    shown = {metric for metrics in workspace.CURVES.values() for metric in metrics}
    reported = {key for key, metric in known_metrics().items() if metric.stage is None}
    assert {*shown, *workspace.FINALS, workspace.X_AXIS, *CURVES, *reported} <= logged
    assert workspace.CONFIGURATION in flatten(yaml.safe_load((run / "config.yaml").read_text()))


def test_the_second_package_is_short_and_leads_to_a_report_on_its_own_measure(tmp_path):
    lines = "".join(text for name, text in FILES.items() if name.startswith("pressure/"))
    assert len(lines.splitlines()) < 80

    study = follow(tmp_path, "pressure", "model=hurried")
    report = json.loads((study / "report/report.json").read_text())
    assert (len(report["runs"]), report["missing"]) == (2, [])
    compared = {c["metric"] for c in report["comparisons"]}
    assert {"extra_blunders_in_time_trouble", "extra_blunders_in_endgames"} <= compared
    assert "match_score" in compared
    control, endgames = (json.loads(path.read_text()) for path in study.glob("*/summary.json"))
    assert control["train_positions"] == endgames["train_positions"] < 1000
    page = (study / "report/report.html").read_text()
    assert "hurry" in page
    for path in study.glob("*/metrics.csv"):
        with path.open() as file:
            assert any(float(row["train/time"] or 0) > 0 for row in csv.DictReader(file))

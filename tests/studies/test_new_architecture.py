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
from chessexp.studies.metrics import METRICS
from chessexp.studies.reporting.learning_curves import CURVES
from chessexp.training.callbacks import opening_rank, stockfish_match
from chessexp.training.tracking import workspace
from tests.datamodules.loader_support import make_games
from tests.support import ROOT, run_chessexp

PAGE = (ROOT / "docs/new-architecture.md").read_text(encoding="utf-8")
SMALLER = """
    seed=1 budget.positions=512 data.batch_size=64 size.width=16 size.layers=1 size.heads=2
    data.source=games.pgn data.min_elo=0 logger=csv judge.games=games.pgn judge.book=games.pgn
    judge.max_games=6 judge.opening_lines=2 judge.opponent=random judge.match_games=4
    judge.collapse_positions=3 judge.collapse_nodes=500
""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    home = tmp_path_factory.mktemp("newcomer")
    for name, text in re.findall(r"^`(convnet/\S+)`\n\n```\w+\n(.*?)```", PAGE, re.M | re.S):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / "games.pgn").write_text("\n\n".join(map(str, make_games(300))), encoding="utf-8")
    install, sweep, report = map(shlex.split, PAGE.split("```sh\n")[1].splitlines()[:3])

    # Into a folder of its own and without the network, so that the environment stays as it is.
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--target", "site", install[-1]]
    subprocess.run([sys.executable, "-m", *install[:2], "-q", *offline], cwd=home, check=True)
    environment = os.environ | {
        "PYTHONPATH": str(home / "site"),
        "XDG_CACHE_HOME": str(home / "cache"),
    }
    run_chessexp(*sweep[1:], *SMALLER, cwd=home, env=environment)
    run_chessexp(*report[1:], cwd=home, env=environment)
    return home / report[-1]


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
    assert (study / "report/report.html").read_text().count("data:image/svg+xml") == 2


def test_the_report_and_dashboard_ask_only_for_what_runs_log(study):
    run = next(study.glob("*/metrics.csv")).parent
    with (run / "metrics.csv").open() as file:
        logged = set(next(csv.reader(file)))
    logged |= {f"openings/{name}" for name in opening_rank.SCALARS}
    logged |= {f"match/{name}" for name in stockfish_match.SCALARS}
    shown = {metric for metrics in workspace.CURVES.values() for metric in metrics}
    reported = {key for key, metric in METRICS.items() if metric.stage is None}
    assert {*shown, *workspace.FINALS, workspace.X_AXIS, *CURVES, *reported} <= logged
    assert workspace.CONFIGURATION in flatten(yaml.safe_load((run / "config.yaml").read_text()))

"""Real players as a study's references, through `sweep`, `judge` and `report`."""

import json

import pytest
import yaml

from chessexp.evaluation.judging import read_judgement
from chessexp.players.engines import which_engine
from chessexp.studies.judging import judge_reference
from chessexp.studies.reporting.report import build_report
from chessexp.studies.study_runs import read_study
from tests.studies.sweep_support import QUICK_JUDGING, chessexp, jobs_of, states_of
from tests.training.training_support import TINY, run

pytestmark = pytest.mark.slow


def sweep(shards, study, references, *more):
    file = study.with_suffix(".yaml")
    file.write_text(yaml.safe_dump({"seeds": [1], "references": references}, sort_keys=False))
    place = [f"data.dir={shards}", f"hydra.sweep.dir={study}", "trainer.max_steps=2"]
    chessexp("sweep", file, *TINY, *QUICK_JUDGING, *place, *more)


def test_each_is_judged_once_on_the_runs_tests(shards, tmp_path, launched, capsys):
    study = tmp_path / "study"
    references = {"shipped": "pretrained", "one ply": "minimax:1"}
    sweep(shards, study, references, f"+judge.tests.club={shards}")
    assert set(states_of(study).values()) == {"finished"}
    assert launched[1:] == ["reference shipped", "reference one ply"]
    report = build_report(read_study(study))
    shipped, searcher = (own["metrics"] for own in report["references"])
    assert shipped.keys() >= {"top1", "log_loss", "club/top1", "match_score"}
    assert shipped.keys() - searcher.keys() == {"top3", "log_loss", "club/top3", "club/log_loss"}
    assert not [warning for warning in report["warnings"] if "reference" in warning]

    moved = study.rename(tmp_path / "moved")
    launched.clear()
    chessexp("sweep", moved, "seed=2")
    assert len(launched) == 1

    def judged(*overrides):
        capsys.readouterr()
        chessexp("judge", moved, *overrides, "--json")
        return [own["judged"] for own in json.loads(capsys.readouterr().out)["references"]]

    assert judged() == [[], []]
    assert judged("judge.match_games=4") == [["match"], ["match"]]
    compared = build_report(read_study(moved))["comparisons"]
    assert [row["seeds"] for row in compared if row["metric"] == "match_score"] == [2, 2]


def test_one_that_trained_on_a_tests_games_is_not_compared_there(shards, tmp_path, launched):
    run(shards, tmp_path / "earlier", "trainer.max_steps=2")
    study, judging = tmp_path / "study", ["judge.stages=[move_matching]", "judge.max_games=8"]
    with pytest.raises(SystemExit, match="1 of 2 jobs did not finish"):
        sweep(shards, study, {"earlier": "earlier"}, "data.holdout.players=0.2", *judging)
    assert "which the model trained on" in jobs_of(study)["reference earlier"]["error"]
    report = build_report(read_study(study))
    assert "top1" in report["references"][0]["metrics"]
    assert "unseen_players/top1" not in report["references"][0]["metrics"]
    chessexp("judge", study, "judge.include_trained=true")
    assert "unseen_players/top1" in build_report(read_study(study))["references"][0]["metrics"]


@pytest.mark.parametrize("player", ["pretraned", "uci:no-such-engine", "pretrained@rating=high"])
def test_a_bad_one_is_refused_before_training(shards, tmp_path, launched, player):
    with pytest.raises(SystemExit, match="The reference maia: "):
        sweep(shards, tmp_path / "study", {"maia": player})
    assert launched == []


@pytest.mark.engine
def test_a_result_lasts_until_the_players_files_change(tmp_path):
    engine, weights, folder = tmp_path / "engine", tmp_path / "net.pb", tmp_path / "judged"
    engine.write_text(f"#!/bin/sh\nexec {which_engine('stockfish')}\n")
    engine.chmod(0o755)
    weights.write_text("one")
    player = f"uci:{engine} --weights={weights}"
    (games := tmp_path / "games.pgn").write_text('[Result "1-0"]\n\n1. e4 e5 2. Nf3 1-0\n')
    asked = {"stages": ["move_matching"], "games": str(games), "skip_plies": 0}
    assert [judge_reference(player, folder, asked) for _ in "12"] == [["move_matching"], []]
    tallies = read_judgement(folder, "move_matching").tallies
    assert (len(tallies["top1"]), tallies["log_loss"]) == (1, {})
    weights.write_text("two")
    assert judge_reference(player, folder, asked) == ["move_matching"]
    engine.unlink()  # as on a colleague's machine
    assert judge_reference(player, folder, asked) == []

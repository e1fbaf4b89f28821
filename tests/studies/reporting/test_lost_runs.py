"""The verdict of a study whose runs are unfinished, failed, or judged on different tests."""

import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest

from chessexp.evaluation.judging import Judgement, read_judgement, write_judgement
from chessexp.studies.reporting import figures, tables
from chessexp.studies.reporting.canvas import BAD, GOOD, QUIET
from chessexp.studies.reporting.report import build_report
from chessexp.studies.reporting.report_files import write_report
from chessexp.studies.study_runs import read_study
from tests.studies import known_truth
from tests.studies.report_support import write_arms

COLOURS = {"better": GOOD, "worse": BAD}


def report_of(folder):
    return build_report(read_study(folder))


def amend(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def rejudge(run, stage="move_matching", **changes):
    write_judgement(run, stage, replace(read_judgement(run, stage), **changes))


def results(report):
    return {row[0]: row[1:] for row in tables.results_table(report).rows}


def test_a_seed_that_is_poor_for_all_does_not_cost_the_arm_that_finished_it(tmp_path):
    arms = {"old": [0.40] * 4 + ["unfinished"], "new": [0.43] * 4 + [0.25]}
    report = report_of(write_arms(tmp_path, arms))
    old, new = (row["metrics"]["top1"] for row in report["configurations"])
    assert old["mean"] > new["mean"] == new["paired_mean"] > old["paired_mean"]
    assert report["answer"][0].startswith("The winner is “new”")
    assert re.search(r"behind \(95% interval .* on 4 shared seeds", report["answer"][1])
    assert re.search("top-1.* 200 test games.*all pairs", report["answer"][-1])
    assert results(report)["old"][0] == "4 (+1 unfinished)"
    assert ["old, seed 5", "unfinished"] in [row[:2] for row in tables.runs_table(report).rows]


@pytest.mark.slow
def test_only_the_arm_that_diverged_is_marked_and_too_few_seeds_are_no_tie(tmp_path):
    arms = {"old": [0.4, "diverged", 0.4], "wide": [0.48] * 3, "thin": [0.38, 0.41, "unfinished"]}
    report = report_of(write_arms(tmp_path, arms))
    best = report["best"]
    assert (best["name"], best["ties"], best["is_winner"]) == ("wide", [], False)
    assert "thin" in best["untested"]
    assert {(bool(row["diverged"]), *row["baseline_failed"]) for row in report["comparisons"]} == {
        (False, "old, seed=2")
    }
    assert report["comparisons"][0]["verdict"] == "better"
    assert [name for name, row in results(report).items() if "diverged" in row[0]] == ["old"]
    write_report(read_study(tmp_path), report, tmp_path / "report")
    assert "diverged" not in (tmp_path / "report/effects-top1.svg").read_text()
    assert (tmp_path / "report/ranking.svg").read_text().count("1 diverged") == 1


@pytest.mark.parametrize("low", [0.03, 0.3])
def test_a_collapsed_seed_is_named_and_hides_no_other_difference(tmp_path, low):
    arms = {"old": [0.35] * 4, "new": [0.4] * 4, "wide": [0.46, low, 0.46, 0.46]}
    report = report_of(write_arms(tmp_path, arms))
    assert [run["name"] for run in report["collapsed"]] == ["wide, seed=2"]
    assert "Collapsed: wide, seed 2" in " ".join(report["answer"])
    assert "more games" not in " ".join(report["answer"])
    verdicts = {rival["name"]: rival["verdict"] for rival in report["best"]["rivals"]}
    assert (verdicts, report["best"]["is_winner"]) == ({"wide": "better", "old": "worse"}, False)
    assert len(report["runs"]) == 12


def test_more_games_are_not_advised_where_the_seeds_are_the_noise(tmp_path):
    arms = {"a": [0.36, 0.44, 0.40], "b": [0.44, 0.36, 0.40]}
    said = " ".join(report_of(write_arms(tmp_path, arms))["answer"])
    assert "Even 100 seeds" in said
    assert "more games" not in said


def test_an_arm_without_a_result_has_a_row_and_leaves_the_study_open(tmp_path):
    arms = {"old": [0.3] * 3, "new": [0.4] * 3, "slow": ["unfinished"] * 3}
    report = report_of(write_arms(tmp_path, arms))
    assert (report["best"]["ties"], report["best"]["untested"]) == ([], ["slow"])
    assert report["answer"][0].startswith("No winner yet: “new” leads")
    assert "“slow” has no result yet." in report["answer"]
    assert results(report)["slow"][0] == "0 (+3 unfinished)"


def test_an_unjudged_run_is_unfinished_and_does_not_switch_the_measure(tmp_path):
    arms = {"old": [0.3] * 4, "new": [0.4, 0.4, 0.4, "not judged"]}
    report = report_of(write_arms(tmp_path, arms))
    assert (report["best"]["name"], report["best"]["metric"]) == ("new", "top1")
    assert "This may change: 1 of 8 runs are not finished." in report["answer"]
    assert not any("validation" in heading for heading in tables.results_table(report).headings)


def test_where_lost_runs_leave_a_cycle_there_is_no_winner_and_the_answer_says_why(tmp_path):
    lost = ["unfinished"] * 3
    arms = {
        "a": [0.45] * 3 + lost + [0.40] * 3,
        "b": [0.40] * 3 + [0.45] * 3 + lost,
        "c": lost + [0.40] * 3 + [0.43] * 3,
    }
    report = report_of(write_arms(tmp_path, arms))
    assert (report["best"]["name"], report["best"]["is_winner"]) == ("a", False)
    assert "“c” leads it on their shared seeds, but trails another." in report["answer"]


@pytest.fixture
def two_arms(tmp_path):
    return write_arms(tmp_path, {"old": [0.3] * 3, "new": [0.4] * 3})


def test_runs_on_different_games_are_not_compared_and_the_answer_names_the_command(two_arms):
    for run in two_arms.glob("*-?"):
        amend(run / "summary.json", data_dirs=[f"/sets/{run.name[:3]}"])
        rejudge(run, exam={"games": run.name[:3]})
    report = report_of(two_arms)
    assert (report["best"], report["comparisons"], report["slices"]) == (None, [], [])
    command = re.search("`(.*)`", report["answer"][1])[1]
    assert shlex.split(command) == ["chessexp", "judge", str(two_arms)]
    assert {row[1] for row in results(report).values()} == {"not compared"}
    assert not [*figures.ranking(report), *figures.effects(report)]


def test_one_stage_judged_differently_leaves_the_others_compared(two_arms):
    for run in two_arms.glob("*-?"):
        opponent = "stockfish:5" if run.name == "old-1" else "stockfish:3"
        tallies = {"match_score": {"0": [1, 2], "1": [2, 2]}}
        exam = {"opponent": opponent}
        write_judgement(run, "match", Judgement(None, None, exam, None, {"games": 4}, tallies))
        (run / "judged/settings.json").write_text(json.dumps({"format_version": 1, "judge": exam}))
    report = report_of(two_arms)
    assert report["best"]["is_winner"]
    assert "match_score" not in {row["metric"] for row in report["comparisons"]}
    assert report["mismatches"][0]["command"].endswith(" judge.opponent=stockfish:3")


def test_the_command_resets_a_setting_that_only_one_run_states(two_arms):
    rejudge(two_arms / "old-1", exam={"games": "a", "skip_plies": 4})
    stored = {"format_version": 1, "judge": {"skip_plies": 4}}
    (two_arms / "old-1/judged/settings.json").write_text(json.dumps(stored))
    assert report_of(two_arms)["mismatches"][0]["command"].endswith(" judge.skip_plies=null")


def test_further_slices_are_the_same_test(two_arms):
    rejudge(two_arms / "old-1", exam={"games": "a", "by": ["phase"]})
    assert report_of(two_arms)["best"]["is_winner"]


def test_validation_on_different_games_names_no_winner(tmp_path):
    write_arms(tmp_path, {"old": [0.3] * 3, "new": [0.4] * 3}, judged=False)
    for run in tmp_path.glob("*-?"):
        amend(run / "summary.json", held_out_fingerprint=run.name[:3])
    report = report_of(tmp_path)
    assert (report["best"], report["comparisons"]) == (None, [])
    assert "validated on different games" in report["answer"][1]


def test_openings_are_judged_by_book_top1_and_not_by_rank(two_arms):
    tallies = {name: {"0": [1, 2], "1": [2, 2]} for name in ("opening_rank", "book_top1")}
    for run in two_arms.glob("*-?"):
        (run / "judged/move_matching.json").unlink()
        write_judgement(run, "openings", Judgement(None, None, {}, None, {"lines": []}, tallies))
    report = report_of(two_arms)
    assert report["best"]["metric"] == "book_top1"
    assert not any("rank" in heading for heading in tables.results_table(report).headings)


def assert_consistent(report):
    best, said = report["best"], " ".join(report["answer"])
    rows = {row["name"]: row for row in report["configurations"]}
    label = dict(zip(rows, results(report), strict=True))
    rivals = {rival["name"]: rival for rival in best["rivals"]}
    shown = {
        name: float(re.match(r"[\d.]+", results(report)[label[name]][1])[0])
        for name, row in rows.items()
        if row["seeds"]
    }
    lines = {line.label: line for line in figures.ranking_lines(report)}
    assert len(lines) == len(rows)
    assert len(tables.runs_table(report).rows) == len(report["runs"]) + len(report["missing"])
    assert f"“{label[best['name']]}”" in report["answer"][0]
    assert f"({shown[best['name']]:.2f}%" in report["answer"][0]
    assert said.startswith("The winner") == (not best["ties"] and not best["untested"])

    for name, row in rows.items():
        has_diverged = bool(row["diverged_seeds"])
        assert ("diverged" in results(report)[label[name]][0]) == has_diverged
        assert ("diverged" in lines[label[name]].failures) == has_diverged
        assert name in (*rivals, best["name"]) or not (row["seeds"] or row["unfinished_seeds"])
    for name, rival in rivals.items():
        line = lines[label[name]]
        assert rival["beaten"] + (name in best["ties"]) + (name in best["untested"]) == 1
        assert line.colour == COLOURS.get(rival["verdict"], QUIET)
        assert rival["seeds"] == len({*rows[name]["seeds"]} & {*rows[best["name"]]["seeds"]})
        assert rival["seeds"] > 1 or name in best["untested"]
        if rival["seeds"]:
            gap = rival["difference"]
            assert shown[name] - shown[best["name"]] == pytest.approx(100 * gap, abs=0.011)
            assert line.value - lines[label[best["name"]]].value == pytest.approx(gap)
            assert gap <= 0 or re.search(f"“{label[name]}” (do better|leads it)", said)

    effects = [row for row in report["comparisons"] if row["metric"] == "top1"]
    for row, line in zip(effects, figures.effect_lines(report, "top1"), strict=True):
        level, baseline = f"f0={row['level']}", f"f0={row['baseline']}"
        is_clear = row["low"] is not None and row["low"] * row["high"] > 0
        assert line.colour == (QUIET if not is_clear else GOOD if row["low"] > 0 else BAD)
        assert not row["diverged"] or rows[level]["diverged_seeds"]
        if best["name"] in (level, baseline):
            rival, sign = (rivals[level], 1) if level in rivals else (rivals[baseline], -1)
            assert sign * row["difference"] == pytest.approx(rival["difference"])
            assert is_clear or not rival["beaten"]


@pytest.mark.slow
def test_with_runs_lost_at_random_nothing_contradicts_and_false_winners_are_rare():
    rng, trials = np.random.default_rng(0), 300
    false_winners = true_winners = 0
    for trial in range(trials):
        arms = rng.integers(2, 5)
        # In a third of the studies the last arm is truly best. In the rest, any winner is false.
        truth = [0.0] * (arms - 1) + [0.0 if trial % 3 else 0.06]
        report = build_report(known_truth.with_lost_runs(rng, truth, seeds=rng.integers(2, 6)))
        assert_consistent(report)
        if report["best"]["is_winner"]:
            is_true = truth[-1] and report["best"]["name"] == f"f0={arms - 1}"
            true_winners += bool(is_true)
            false_winners += not is_true
    assert false_winners < 0.05 * trials
    assert true_winners > 0.25 * trials / 3

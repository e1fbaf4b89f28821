import csv
import json
import random
import shlex
import shutil

import pytest
import yaml

from chessexp.config.judging import JudgeSettings
from chessexp.datamodules.preparing.games import read_games
from chessexp.errors import ChessexpError
from chessexp.evaluation.judging import Judge, StudyTests, read_judgement
from chessexp.studies.judging import judge_reference, judge_run, study_settings
from chessexp.studies.reporting.report import build_report
from chessexp.studies.study_runs import read_studies, read_study
from chessexp.training.callbacks.measuring import MeasureCallback
from tests.datamodules.loader_support import make_games, prepare_games
from tests.evaluation.test_one_measure import logged
from tests.studies.sweep_support import chessexp, let_jobs_import_tests
from tests.training.training_support import TINY, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("study-tests")
    for name, seed, count in (("a", 2, 300), ("b", 1, 300), ("club", 3, 40)):
        games = make_games(count, seed, clocks=False)
        for number, game in enumerate(games):
            game.headers["Date"] = f"2024.{number % 12 + 1:02}.15"
            game.headers.update(White=f"white {number}", Black=f"black {number}")
        prepare_games(games, home / name)
    (home / "both.pgn").write_text((home / "a.pgn").read_text() + (home / "club.pgn").read_text())
    return home


def games_in(home, name):
    return {game.game_id: game for game in read_games(str(home / f"{name}.pgn"))}


def ids_in(home, name, *remainders):
    return {each for each in games_in(home, name) if not remainders or each % 100 in remainders}


def drawn(test="", **settings):
    judge = JudgeSettings(**settings)
    return [game.game_id for game in StudyTests(judge).sample(test, judge.max_games).games]


def tallied(folder, stage="move_matching", metric="top1"):
    return set(map(int, read_judgement(folder, stage).tallies[metric]))


def test_games_are_drawn_across_the_sets_whatever_their_order_or_place(home, tmp_path):
    tests = [ids_in(home, name, 0) for name in "ab"]
    most = max(map(len, tests))
    found = drawn(data=[{"dir": [home / "a", home / "b"]}], max_games=most)
    assert len(found) == most
    assert all(own.intersection(found) for own in tests)
    moved = shutil.copytree(home / "b", tmp_path / "0")
    assert drawn(data=[{"dir": [moved, home / "a"]}], max_games=most) == found
    assert drawn(data=[{"dir": moved}, {"dir": [home / "a", home / "b"]}], max_games=most) == found


def test_games_are_drawn_across_a_pgn_source_whatever_its_order(home, tmp_path):
    texts = ["[Event" + text for text in (home / "a.pgn").read_text().split("[Event")[1:]]
    random.Random(0).shuffle(texts)
    (shuffled := tmp_path / "shuffled.pgn").write_text("\n".join(texts))
    found, stored = drawn(games=home / "a.pgn", max_games=30), list(games_in(home, "a"))
    assert {stored.index(game) // 100 for game in found} == {0, 1, 2}
    assert len(found) == 30
    for source in (shuffled, home / "a"):
        assert set(drawn(games=source, max_games=30)) == set(found)


def test_the_callback_draws_from_every_set(home, tmp_path):
    def top1(*names):
        callback = MeasureCallback(["move_matching"], max_games=3)
        return logged(callback, "random", tmp_path, *(home / name for name in names))

    assert top1("a") != top1("a", "b") == top1("b", "a")


def test_a_test_has_no_game_of_any_runs_data(home):
    data = [{"dir": home / "a"}, {"dir": home / "b"}]
    sample = StudyTests(JudgeSettings(games=home / "both.pgn", data=data)).sample("", None)
    expected = ids_in(home, "club") | ids_in(home, "a", 0, 1)
    assert {game.game_id for game in sample.games} == expected
    assert sample.skipped == {"trained_on": 340 - len(expected)}
    assert set(drawn(games=home / "club", data=data)) == ids_in(home, "club")
    assert set(drawn(games=home / "b", data=data)) == ids_in(home, "b", 0)
    assert len(drawn(games=home / "both.pgn", data=data, include_trained=True)) == 340


def test_a_holdout_makes_tests_that_no_arm_trains_on(home):
    games = games_in(home, "a")
    month = {game_id: int(game.tags["Date"][5:7]) for game_id, game in games.items()}
    data = [{"dir": home / "a", "holdout": {"after": f"2024-{m}-30"}} for m in ("06", "09")]
    assert set(drawn("later", data=data[:1])) == {game for game in games if month[game] > 6}
    assert set(drawn(data=data[:1])) == {g for g in ids_in(home, "a", 0) if month[g] <= 6}
    assert any(6 < month[game] <= 9 and game % 100 < 2 for game in games)
    assert set(drawn("later", data=data)) == {game for game in games if month[game] > 9}
    data = [{"dir": home / "a", "holdout": {"players": share}} for share in (0.1, 0.9)]
    assert drawn("unseen_players", data=data) == drawn("unseen_players", data=data[:1])


def test_a_persons_games_are_found_before_the_limit_applies(home, tmp_path):
    own = {"move_matching": {"player": "white 7"}}
    asked = JudgeSettings(stages="move_matching", games=home / "a", max_games=1, measures=own)
    Judge("random", "random", tmp_path, asked).bring_up_to_date()
    assert tallied(tmp_path) == {list(games_in(home, "a"))[7]}


@pytest.mark.parametrize("name", ["a/b", "..", "val", "later"])
def test_a_tests_name_is_plain_and_its_own(name):
    with pytest.raises(ChessexpError, match="cannot have a test named"):
        JudgeSettings(tests={name: "x.pgn"}, data=[{"holdout": {"after": "2024-06-30"}}])


def test_loose_runs_are_judged_alike_also_with_an_ancestor_or_without_their_data(home, tmp_path):
    parent = run(home / "a", tmp_path / "parent", "trainer.max_steps=1")["folder"]
    data = shutil.copytree(home / "b", tmp_path / "data")
    run(data, tmp_path / "study/tuned", "trainer.max_steps=1", f"init_from={parent}")
    run(data, tmp_path / "study/plain", "trainer.max_steps=1")
    expected = ids_in(home, "club") | ids_in(home, "a", 0, 1)
    for gone in (None, parent, data):
        if gone:
            shutil.rmtree(gone)
        asked = ("judge.stages=[move_matching]", f"judge.games={home}/both.pgn")
        chessexp("judge", tmp_path / "study", *asked)
        assert [tallied(tmp_path / "study" / name) for name in ("tuned", "plain")] == [expected] * 2
        assert not read_study(tmp_path / "study").mismatches


def test_a_reference_is_judged_again_when_its_trained_games_no_longer_count(home, tmp_path):
    player = run(home / "a", tmp_path / "run", "trainer.max_steps=1")["folder"]
    asked = {"stages": ["move_matching"], "games": home / "both.pgn", "max_games": 40}
    sizes = []
    for include_trained in (True, False, True):
        settings = asked | {"include_trained": include_trained}
        judged = [judge_reference(str(player), tmp_path / "own", settings) for _ in range(2)]
        assert judged == [["move_matching"], []]
        sizes.append(len(tallied(tmp_path / "own")))
    assert sizes[0] == sizes[2] > sizes[1]


def test_the_reports_command_gives_a_run_the_stage_and_test_that_it_lacks(home, tmp_path):
    for seed, stage in ((1, "move_matching"), (2, "openings")):
        asked = ("trainer.max_steps=1", f"seed={seed}", f"judge.stages=[{stage}]")
        run(home / "a", tmp_path / str(seed), *asked)
    chessexp("judge", tmp_path / "1", f"judge.tests.club={home}/club.pgn", "judge.max_games=3")
    warnings = build_report(read_study(tmp_path))["warnings"]
    [warning] = (text for text in warnings if "club/move_matching stage is missing" in text)
    chessexp(*shlex.split(warning.split("`")[1])[1:], "judge.max_games=3")
    first, second = (tallied(tmp_path / n, "club/move_matching", "club/top1") for n in "12")
    assert first == second


def test_the_reports_command_gives_two_studies_one_test(home, tmp_path):
    folders = [tmp_path / name for name in "ab"]
    for folder in folders:
        run(home / folder.name, folder, "trainer.max_steps=1", "judge.stages=[move_matching]")
        chessexp("judge", folder, f"judge.tests={{club:{home}/club.pgn}}")
    with pytest.raises(SystemExit, match="share no test") as refusal:
        chessexp("report", *folders)
    chessexp(*shlex.split(str(refusal.value).split("`")[1])[1:])
    expected = ids_in(home, "a", 0) | ids_in(home, "b", 0)
    assert [tallied(folder) for folder in folders] == [expected] * 2
    assert {"top1", "club/top1"} <= read_studies(folders).comparable.keys()


@pytest.mark.engine
def test_a_stage_is_judged_again_with_another_engine_version(home, tmp_path):
    folder = tmp_path / "run"
    run(home / "a", folder, "trainer.max_steps=1")
    asked = {"stages": ["collapse"], "collapse_positions": 1, "collapse_nodes": 500}
    assert (judge_run(folder, asked), judge_run(folder, asked)) == (["collapse"], [])
    stored = json.loads((path := folder / "judged/collapse.json").read_text())
    path.write_text(json.dumps(stored | {"engine": "Stockfish 8"}))
    assert judge_run(folder, asked) == ["collapse"]
    assert read_judgement(folder, "collapse").engine == stored["engine"]


def write_study(folder, grid, **settings):
    tiny = yaml.safe_load("\n".join(TINY).replace("=", ": "))
    own = {"trainer.max_steps": 2, "judge.stages": ["move_matching"], "hydra.sweep.dir": "study"}
    path = folder / "study.yaml"
    path.write_text(json.dumps({"settings": tiny | own | settings, "grid": grid, "seeds": [1]}))
    return path


def test_a_study_learns_of_too_few_test_games_before_it_trains(home, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert not ids_in(home, "club", 0)
    study = write_study(tmp_path, {"optim.lr": [0.001]}, **{"data.source": str(home / "club.pgn")})
    for flags in (["--dry-run"], []):
        with pytest.raises(SystemExit, match="There are no test games"):
            chessexp("sweep", study, *flags)
    assert not list(tmp_path.glob("study/*/"))
    chessexp("sweep", study, f"data.source={home}/a.pgn", "--dry-run")
    assert (
        f"too few games to tell runs apart: {len(ids_in(home, 'a', 0))}" in capsys.readouterr().err
    )


def test_a_sweep_over_data_has_one_set_of_tests_in_its_report(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    let_jobs_import_tests(monkeypatch, tmp_path / "cache")
    settings = {
        "judge.tests": {"club": str(home / "club")},
        "data.holdout.after": "2024-11-30",
        "data.holdout.players": 0.05,
    }
    sources = [str(home / f"{name}.pgn") for name in "ab"]
    chessexp("sweep", write_study(tmp_path, {"data.source": sources}, **settings))
    study = read_study(tmp_path / "study")
    Judge("random", "random", tmp_path / "reference", study_settings(study)).bring_up_to_date()
    folders = [*(each.folder for each in study.runs), tmp_path / "reference"]
    for test in ("", "club/", "later/", "unseen_players/"):
        first, *others = (tallied(f, f"{test}move_matching", f"{test}top1") for f in folders)
        assert others == [first] * 2
        if test == "club/":
            assert first == ids_in(home, "club")
        else:
            assert all(first & ids_in(home, name) for name in "ab")

    chessexp("report", study.folder, "--primary", "later/top1")
    with (study.folder / "report/runs.csv").open() as file:
        rows = list(csv.DictReader(file))
    for key in ("top1", "club/top1", "later/log_loss", "unseen_players/top1"):
        assert [float(row[key]) for row in rows] == [each.scores[key].value for each in study.runs]
    assert "club: move matching" in (study.folder / "report/report.md").read_text()
    assert not study.comparable["later/log_loss"].higher_is_better
    assert [judge_run(each.folder, study_settings(study)) for each in study.runs] == [[], []]

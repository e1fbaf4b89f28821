import json
import shutil
from functools import partial

import chess.pgn
import pytest
import torch

from chessexp.cli.main import main
from chessexp.config.judging import STAGES, JudgeSettings
from chessexp.errors import ChessexpError
from chessexp.evaluation import judging
from chessexp.evaluation.judging import judged_stages, read_judgement
from chessexp.evaluation.measures import match
from chessexp.models.model_file import save_model
from chessexp.models.registry import build_model
from chessexp.players.loading import load_player
from chessexp.studies.judging import judge_run
from chessexp.studies.study_runs import read_study
from tests.datamodules.loader_support import make_games, prepare_games, stored_games
from tests.evaluation.measure_support import SOURCE
from tests.evaluation.measure_support import install as install
from tests.studies.report_support import write_run
from tests.support import ROOT

pytestmark = [pytest.mark.engine, pytest.mark.slow]

MODEL = {"name": "encoder", "width": 16, "layers": 1, "heads": 2}
GAMES = make_games(6, seed=2)


def check_judging(settings, **options):
    judging.check_judging(JudgeSettings.of(settings), **options)


def judging_code(settings):
    return judging.judging_code(JudgeSettings.of(settings))


def give_weights(run, seed):
    torch.manual_seed(seed)
    save_model(run / "model.safetensors", build_model(MODEL), MODEL)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("judging")
    prepare_games(make_games(150, seed=1), home / "data")
    (home / "new.pgn").write_text("\n\n".join(map(str, GAMES)), "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(home))
        yield home


@pytest.fixture(scope="module")
def settings(home):
    return {
        "games": str(home / "new.pgn"),
        "book": str(home / "data"),
        "max_games": 6,
        "opening_lines": 2,
        "opponent": "minimax:1",
        "match_games": 4,
        "collapse_positions": 3,
        "collapse_nodes": 500,
    }


@pytest.fixture(scope="module")
def judged(home, settings):
    run = home / "study/run"
    config = {"judge": {"stages": []}}
    write_run(run, 1, 0.3, judged=False, config=config, data_dirs=[str(home / "data")])
    give_weights(run, 0)
    assert judge_run(run, settings) == list(STAGES)
    return run


@pytest.fixture
def run(judged, tmp_path):
    return shutil.copytree(judged, tmp_path / "run")


def test_tallies_by_game_add_up_to_what_each_measure_reports(judged):
    [run] = read_study(judged).runs
    summary = {stage: judgement.summary for stage, judgement in run.judgements.items()}
    by_outcome = summary["move_matching"]["slices"]["outcome"]
    expected = {
        "log_loss": summary["move_matching"]["log_loss"],
        "top1_winner": by_outcome["won"]["top1"],
        "top1_loser": by_outcome["lost"]["top1"],
        "book_top1": summary["openings"]["book_top1"],
        "opening_rank": summary["openings"]["mean_rank"],
        "match_score": summary["match"]["score"],
        "loss_behind": summary["collapse"]["behind"]["player_centipawns"],
        "material_behind": summary["collapse"]["behind"]["player_material"],
    }
    assert {key: run.scores[key].value for key in expected} == pytest.approx(expected)
    assert len(run.scores["match_score"].games) == 2, "both colours of an opening are one unit"
    with (judged / "games/judged-match.pgn").open() as file:
        assert len(list(iter(lambda: chess.pgn.read_headers(file), None))) == 4


def test_move_matching_is_stored_for_each_game(judged):
    player, expected = load_player(judged), []
    for game in GAMES:
        nodes = list(game.mainline())[10:]
        hits = sum(player.move(node.parent.board().copy(stack=0)) == node.move for node in nodes)
        expected.append([hits, len(nodes)])
    assert list(read_judgement(judged, "move_matching").tallies["top1"].values()) == expected


def test_only_what_is_missing_or_out_of_date_is_judged_again(run, settings, tmp_path):
    assert judge_run(run, settings) == []
    moved = shutil.copy(settings["games"], tmp_path / "moved.pgn")
    assert judge_run(run, settings | {"games": str(moved)}) == []
    (run / "judged/openings.json").write_text('{"format_version": 1, "mod')
    assert judge_run(run, settings | {"match_games": 2}) == ["openings", "match"]

    one_stage = settings | {"stages": ["move_matching"]}
    assert judge_run(run, one_stage | {"max_games": 5}) == ["move_matching"]
    assert judge_run(run, one_stage | {"max_games": 5, "play_for": "win"}) == ["move_matching"]
    assert read_judgement(run, "move_matching").summary["player"]["play_for"] == "win"
    give_weights(run, 1)
    assert judge_run(run, one_stage | {"max_games": 5, "play_for": "win"}) == ["move_matching"]
    assert list(read_study(run).runs[0].judgements) == ["move_matching"]


def test_an_interrupted_judging_continues_to_the_same_results(run, judged, settings, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    shutil.rmtree(run / "judged")
    with monkeypatch.context() as patch:
        patch.setattr(match, "play_match", interrupt)
        with pytest.raises(KeyboardInterrupt):
            judge_run(run, settings)
    assert judge_run(run, settings) == ["match", "collapse"]
    for stage in STAGES:
        assert read_judgement(run, stage).tallies == read_judgement(judged, stage).tallies


def test_a_failed_stage_does_not_stop_the_next(run, settings):
    shutil.rmtree(run / "judged")
    with pytest.raises(ChessexpError, match="failed at match"):
        judge_run(run, settings | {"opponent": "uci:false", "stages": ["match", "move_matching"]})
    assert list(read_study(run).runs[0].judgements) == ["move_matching"]


def test_by_default_the_games_are_the_test_split(run, home):
    judge_run(run, {"stages": "move_matching", "skip_plies": 0})
    tallies = read_judgement(run, "move_matching").tallies["top1"]
    lengths = sorted(map(len, stored_games(home / "data", "test")))
    assert sorted(count for _, count in tallies.values()) == lengths
    assert all(int(game) % 100 == 0 for game in tallies)


def test_the_command_remembers_a_runs_latest_settings(run, capsys):
    def judge(*overrides):
        main(["judge", str(run.parent), "--json", *overrides])
        return json.loads(capsys.readouterr().out)["runs"][0]["judged"]

    assert judge("judge.match_games=2", "judge.stages=[match]") == ["match"]
    (run / "judged/openings.json").unlink()
    assert judge() == ["openings"]
    assert judge("judge.measures.openings.positions=7") == ["openings"]
    assert (judge(), read_judgement(run, "openings").summary["book_positions"]) == ([], 7)
    with pytest.raises(SystemExit, match="not a setting of judging"):
        judge("seed=2")


def test_a_users_measure_is_judged_again_only_when_its_code_changes(run, settings, install, capsys):
    def judge():
        main(["judge", str(run), "--json"])
        return json.loads(capsys.readouterr().out)["runs"][0]["judged"]

    install()
    asked = settings | {"stages": ["move_matching", "agreement"]}
    assert judge_run(run, asked) == ["agreement"]
    assert judged_stages(run) == [*STAGES, "agreement"]
    own = read_judgement(run, "agreement")
    assert own.tallies["agreed"] == read_judgement(run, "move_matching").tallies["top1"]
    assert own.lower_is_better == ["missed"]
    code = judging_code(asked)
    assert judging_code(settings | {"by": ["clock"]}) == {}

    install(SOURCE.replace("How often", "The share of moves where") + "# a remark\n")
    assert (judge(), judging_code(asked)) == ([], code)
    install(SOURCE.replace("SKIP = 10", "SKIP = 11"))
    assert judge() == ["agreement"]
    assert judging_code(asked) != code
    counts = [count for _, count in read_judgement(run, "agreement").tallies["agreed"].values()]
    assert counts == [count - 1 for _, count in own.tallies["agreed"].values()]


def test_slices_add_up_and_follow_a_changed_column(run, settings, install):
    asked = settings | {"stages": ["move_matching"], "by": "early"}
    for edge in (14, 12):
        install(SOURCE.replace("< 14", f"< {edge}"), columns="early")
        assert judge_run(run, asked) == ["move_matching"]
        assert judge_run(run, asked) == []
        judged = read_judgement(run, "move_matching")
        assert list(judged.slices) == ["phase", "rating", "early"]
        whole = judged.tallies["top1"]
        early = {game: count for game, (_, count) in judged.slices["early"]["true"]["top1"].items()}
        assert early == {game: min(count, edge - 10) for game, (_, count) in whole.items()}
    for labels in judged.slices.values():
        for game, pair in whole.items():
            parts = [tallies["top1"].get(game, [0, 0]) for tallies in labels.values()]
            assert list(map(sum, zip(*parts, strict=True))) == pair


def test_an_edited_measure_that_fails_leaves_no_old_result(run, settings, install):
    install("count = lambda p, g: {'n': [(1, 1)] * 6}", "count")
    assert judge_run(run, settings | {"stages": ["count"]}) == ["count"]
    install("count = lambda p, g: 1 / 0", "count")
    with pytest.raises(ChessexpError, match="ZeroDivisionError"):
        judge_run(run, settings | {"stages": ["count"]})
    assert "count" not in judged_stages(run)


def test_two_measures_cannot_share_a_metric_but_can_pass_one_on(run, settings, install):
    source = "first = lambda p, g: {'%s': [(1, 1)] * 6}\nsecond = lambda p, g: {'n': [(0, 1)] * 6}"
    install(source % "n", "first second")
    with pytest.raises(ChessexpError, match=r"'second' of the package lab .* measure 'first'"):
        judge_run(run, settings | {"stages": ["first", "second"]})
    with pytest.raises(ChessexpError, match=r"delete judged/first\.json"):
        judge_run(run, settings | {"stages": ["second"]})
    assert judged_stages(run) == [*STAGES, "first"]
    install(source % "m", "first second")
    assert judge_run(run, settings | {"stages": ["second", "first"]}) == ["second", "first"]


def test_another_opponent_under_the_same_name_is_played_again(
    run, settings, install, tmp_path, monkeypatch
):
    monkeypatch.setattr(match, "play_match", partial(match.play_match, max_plies=8))
    source = "import chessexp\nrival = lambda argument: chessexp.load('random', seed=%d)"
    for opponent in ("rival", f"{tmp_path}/model.safetensors@temperature=1"):
        asked = settings | {"stages": ["match"], "match_games": 2, "opponent": opponent}
        for seed in (1, 2):
            install(source % seed, "", players="rival")
            give_weights(tmp_path, seed)
            assert (judge_run(run, asked), judge_run(run, asked)) == (["match"], [])


def test_puzzles_are_a_stage(run, settings, tmp_path):
    board = chess.Board("k7/8/1K6/8/8/8/8/7R w - - 0 1")
    played = board.san(load_player(run).move(board))
    other = next(san for san in ("Rh2", "Rh3") if san != played)
    (suite := tmp_path / "suite.epd").write_text(f"{board.epd()} bm {played};\n")
    asked = settings | {"stages": ["puzzles"], "puzzles": suite}
    assert (judge_run(run, asked), judge_run(run, asked)) == (["puzzles"], [])
    suite.write_text(f"{suite.read_text()}{board.epd()} bm {other};\n")
    assert judge_run(run, asked) == ["puzzles"]
    solved = read_judgement(run, "puzzles").tallies["puzzles_solved"]
    assert list(solved.values()) == [[1, 1], ["#" in played, 1]]


def test_other_clocks_are_judged_again_unless_the_result_is_from_before_clocks(
    run, settings, home, tmp_path
):
    pgn = (home / "new.pgn").read_text(encoding="utf-8")
    (hurried := tmp_path / "hurried.pgn").write_text(pgn.replace("0:00:", "0:01:"), "utf-8")
    asked = settings | {"stages": ["move_matching"]}
    assert judge_run(run, asked | {"games": hurried}) == ["move_matching"]
    stored = json.loads((path := run / "judged/move_matching.json").read_text())
    added = ("details", "slices", "lower_is_better", "allowed_by")
    path.write_text(json.dumps({key: stored[key] for key in stored if key not in added}))
    assert judge_run(run, asked) == []


def test_a_device_that_this_machine_lacks_is_refused_by_name(run, settings):
    asked = settings | {"device": "cuda:99", "stages": ["move_matching"], "skip_plies": 3}
    check_judging(asked)  # a cluster's node may have it
    for attempt in (lambda: check_judging(asked, here=True), lambda: judge_run(run, asked)):
        with pytest.raises(ChessexpError, match=r"judge\.device=cuda:99: Cannot use"):
            attempt()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"games": "nowhere.pgn"}, "nowhere.pgn"),
        ({"book": "nowhere.pgn"}, "nowhere.pgn"),
        ({"opponent": "stockfish:9"}, "1 to"),
        ({"stages": ["puzzles"]}, "has no puzzles"),
        ({"by": ["clok"]}, "Did you mean clock"),
        ({"time_control": "blitz"}, "not a time control"),
        ({"match_games": 10**6}, "judge.match_games must be .* 5000"),
        ({"max_games": 0}, "judge.max_games must be"),
        ({"play_for": "fun"}, "judge.play_for must be"),
        ({"oponent": "random"}, "Did you mean judge.opponent"),
        ({"measures": {"match": {"games": 4}}}, "Write judge.match_games"),
        ({"measures": {"collapse": {"max_games": 4}}}, "the same held-out games"),
        ({"measures": {"openings": {"position": 4}}}, "mean judge.measures.openings.positions"),
        ({"measures": {"opening": {"positions": 4}}}, "Did you mean openings"),
        ({"stages": ["puzles"]}, "Did you mean puzzles"),
    ],
)
def test_what_would_fail_later_is_refused_beforehand(settings, change, message):
    with pytest.raises(ChessexpError, match=message):
        check_judging(settings | change)


def test_a_stored_judgement_of_version_1_opens():
    judgement = read_judgement(ROOT / "tests/studies/golden", "match")
    assert judgement.exam == {"opponent": "minimax:1", "match_games": 4, "seed": 0}
    assert [count for _, count in judgement.tallies["match_score"].values()] == [2, 2]


def test_a_stored_match_against_the_first_shipped_weights_still_stands(run, settings):
    asked = settings | {"stages": ["match"], "opponent": "pretrained:1"}
    stored = json.loads((path := run / "judged/match.json").read_text())
    stored["exam"]["opponent"] = "pretrained:1"
    path.write_text(json.dumps(stored))
    assert judge_run(run, asked) == []

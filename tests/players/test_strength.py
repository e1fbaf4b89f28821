"""`elo`: the table, the habits that keep weak play a person's, and the time that it takes."""

import json
import random
import shutil
from collections import Counter

import chess
import pytest

import chessexp
from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from chessexp.models.model_paths import PRETRAINED_PATH, pretrained_path
from chessexp.notation.parsing import play_moves
from chessexp.notation.think_times import THINK_BINS
from chessexp.players.base import Clocks
from chessexp.players.choosing import RESERVE_SECONDS, draw_pause
from chessexp.players.endings import plies_to_mate
from chessexp.players.network import NetworkPlayer
from chessexp.players.settings import PlaySettings
from chessexp.players.strength import Level, table_path
from tests.players.player_support import LikingNetwork


@pytest.fixture(scope="module")
def shipped():
    return chessexp.load("pretrained")


def liking(temperature, **likes):
    return NetworkPlayer(LikingNetwork(**likes)).at_level(Level(1200, temperature, 1))


def test_every_elo_is_offered_and_a_higher_one_is_no_looser(shipped):
    players = [shipped.at_elo(elo) for elo in range(1000, 2201, 100)]
    for setting, direction in (("rating", 1), ("nodes", 1), ("temperature", -1)):
        values = [direction * getattr(player.level, setting) for player in players]
        assert values == sorted(values)
        assert values[0] < values[-1]
    assert (shipped.settings, shipped.level) == (PlaySettings(), None)


def test_the_flag_and_the_setting_agree_and_a_setting_wins_over_the_flags(capsys):
    def described(*arguments):
        main(["move", *arguments, "--json"])
        return json.loads(capsys.readouterr().out)["player"] | {"name": ""}

    by_setting = described("pretrained@elo=1200")
    assert by_setting["elo"] == 1200
    assert described("pretrained", "--elo", "1200") == by_setting
    assert described("pretrained@elo=1200", "--rating", "2000") == by_setting
    assert "elo" not in described("pretrained@rating=2000", "--elo", "1200")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("pretrained@elo=999", "Use 1000 to 2200"),
        ("pretrained@elo=2201", "Use 1000 to 2200"),
        ("pretrained@elo=strong", "a whole number"),
        ("pretrained@elo=1500,nodes=8", "elo chooses the nodes"),
        ("pretrained@elo=1500,temperature=1", "elo chooses the temperature"),
        ("pretrained:1@elo=1500", "chessexp calibrate"),
        ("pretrained:9", "no version '9'"),
        ("minimax:1@elo=1500", "no setting elo"),
    ],
)
def test_what_cannot_be_played_is_refused(spec, cause):
    with pytest.raises(ChessexpError, match=cause):
        chessexp.load(spec)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "other weights"),
        ({"format_version": 2}, "newer chessexp"),
        ({"format_version": None}, "damaged"),
    ],
)
def test_a_table_that_does_not_fit_is_never_used(tmp_path, change, cause):
    graph = shutil.copy(pretrained_path(1).with_suffix(".onnx"), tmp_path / "model.onnx")
    table = json.loads(table_path(PRETRAINED_PATH).read_text()) | {"weights_sha256": "0"}
    table_path(graph).write_text(json.dumps(table | change))
    assert not chessexp.load(graph).has_strengths
    with pytest.raises(ChessexpError, match=cause):
        chessexp.load(graph, elo=1500)


def test_told_ratings_do_not_change_the_strength(shipped):
    player, board = shipped.at_elo(1200), play_moves(chess.Board(), "e4 e5 Nf3")
    assert player.policies([board], [(2600, 900)]) == player.policies([board])


def test_a_high_temperature_draws_only_moves_that_people_play():
    board = play_moves(chess.Board(), "a3 a6 b3 b6 c3 c6 d3 d6")
    drawn = Counter(liking(10, e2e4=5, g1f3=2).moves([board] * 100))
    assert set(map(str, drawn)) == {"e2e4", "g1f3"}


def test_a_level_that_plays_its_top_move_still_varies_its_openings():
    player = liking(0, e2e4=5, h2h4=4.5, g1f3=2)
    assert set(map(str, player.moves([chess.Board()] * 50))) == {"e2e4", "h2h4"}
    later = play_moves(chess.Board(), "a3 a6 b3 b6 c3 c6 d3 d6")
    assert set(map(str, player.moves([later] * 20))) == {"e2e4"}


@pytest.mark.parametrize(
    ("fen", "stalemate"),
    [("7k/8/8/7p/7P/8/8/K5Q1 w - - 0 60", "g1g6"), ("kb6/8/1K6/8/8/8/8/7R w - - 0 60", "h1h8")],
)
def test_a_won_game_is_not_stalemated(fen, stalemate):
    board = chess.Board(fen)
    board.push_uci(stalemate)
    assert board.is_stalemate()
    trap = board.pop()
    assert trap not in liking(1, **{stalemate: 9}).moves([board] * 20)


@pytest.mark.parametrize("piece", "QR")
def test_a_network_that_knows_nothing_still_mates_the_best_defence(piece):
    player, board = liking(1), chess.Board(f"8/8/8/4k3/8/8/8/3{piece}K3 w - - 0 1")

    def delay(move):
        board.push(move)
        plies = plies_to_mate(board)
        board.pop()
        return 1000 if plies is None else plies

    while not board.is_game_over(claim_draw=True):
        board.push(player.move(board) if board.turn else max(board.legal_moves, key=delay))
    assert board.is_checkmate()


@pytest.mark.parametrize("seed", range(8))
def test_a_bare_king_cannot_get_a_threefold_repetition(shipped, seed):
    player, board = shipped.at_elo(1400), chess.Board("8/8/6R1/5k2/8/3K4/8/8 w - - 0 1")
    player = player.with_settings(seed=seed)

    def repetitions(move):
        board.push(move)
        found = board.is_repetition(3), board.is_repetition(2), plies_to_mate(board) or 1000
        board.pop()
        return found

    while not (board.is_game_over() or board.is_repetition(3)):
        board.push(player.move(board) if board.turn else max(board.legal_moves, key=repetitions))
    assert board.is_checkmate()


@pytest.mark.parametrize(("base", "increment"), [(3, 0), (60, 0), (15, 10), (1, 30), (600, 0)])
def test_the_slowest_thinker_keeps_a_reserve(base, increment):
    rng, clock, spent = random.Random(0), base, 0
    for _ in range(300):
        pause = draw_pause(range(len(THINK_BINS)), Clocks(clock, 1, base, increment), rng)
        assert clock - pause >= min(base, RESERVE_SECONDS) - 1e-9
        clock, spent = clock - pause + increment, spent + pause
    assert spent > 0 or base < RESERVE_SECONDS


def test_the_shipped_model_thinks_longer_with_more_time_and_an_old_one_has_no_idea(shipped):
    board = play_moves(chess.Board(), "e4 e5 Nf3 Nc6 Bb5 a6 Ba4 Nf6 O-O Be7 Re1 b5 Bb3 d6 c3 Bg4")
    blitz, rapid = (
        sum(
            shipped.think_seconds(board, Clocks(0.9 * base, 0.9 * base, base, 0)) for _ in range(40)
        )
        for base in (180, 900)
    )
    assert 0 < blitz < rapid
    assert chessexp.load("pretrained:1").think_seconds(board) is None

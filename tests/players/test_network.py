import json
import math
from collections import Counter

import chess
import pytest
import torch

import chessexp
from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from chessexp.models.model_file import MODEL_FILE, save_model
from chessexp.models.registry import build_model
from chessexp.notation.arrays import Outcome
from chessexp.notation.parsing import play_moves
from chessexp.notation.ratings import GameRatings
from chessexp.players.network import NetworkPlayer
from tests.models.model_support import SETTINGS, scrambled
from tests.players.player_support import LikingNetwork
from tests.support import random_boards, refusal

ARCHITECTURES = ["encoder", "decoder", "squares"]
MATED = "7k/6Q1/6K1/8/8/8/8/8 b - - 0 1"
STALEMATED = "7k/5Q2/6K1/8/8/8/8/8 b - - 0 1"


def untrained(kind, **options):
    torch.manual_seed(0)
    network = build_model({"name": kind, "width": 16, "layers": 1, "heads": 2})
    return NetworkPlayer(network.eval(), **options)


@pytest.fixture(scope="module")
def boards():
    return random_boards(3000)


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    save_model(folder / MODEL_FILE, scrambled("squares"), SETTINGS["squares"])
    return folder


@pytest.mark.parametrize("kind", ARCHITECTURES)
@pytest.mark.slow
def test_an_untrained_model_never_plays_an_illegal_move_or_a_false_promotion(kind, boards):
    moves = untrained(kind, temperature=1).moves(boards)
    for board, move in zip(boards, moves, strict=True):
        assert board.is_legal(move)
        is_pawn = board.piece_type_at(move.from_square) == chess.PAWN
        assert bool(move.promotion) == (is_pawn and chess.square_rank(move.to_square) in (0, 7))
    assert any(move.promotion for move in moves)


@pytest.mark.parametrize("kind", ARCHITECTURES)
@pytest.mark.parametrize("mirror", [False, True], ids=["white", "black"])
def test_an_untrained_model_can_under_promote(kind, mirror):
    board = chess.Board("1r5k/P7/8/8/8/8/8/K7 w - - 0 1")
    # Warm, since a new network already expects a queen.
    moves = untrained(kind, temperature=4).moves([board.mirror() if mirror else board] * 200)
    assert {move.promotion for move in moves} >= {chess.ROOK, chess.BISHOP, chess.KNIGHT}


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_a_policy_covers_the_legal_moves_and_ignores_its_batch(kind, boards):
    some = boards[::150]
    player = NetworkPlayer(scrambled(kind), batch_size=7)
    for board, policy in zip(some, player.policies(some), strict=True):
        assert set(policy) == set(board.legal_moves)
        assert min(policy.values()) > 0
        assert sum(policy.values()) == pytest.approx(1)
        assert policy == pytest.approx(player.policy(board), abs=1e-5)
    assert player.moves([]) == []


@pytest.mark.parametrize(
    ("temperature", "share"), [(0, 1), (1e-9, 1), (0.5, 81 / 100), (1, 9 / 28)]
)
def test_temperature_sharpens_the_choice_but_not_the_policy(temperature, share):
    player = NetworkPlayer(LikingNetwork(e2e4=math.log(9)), temperature=temperature)
    e4 = chess.Move.from_uci("e2e4")
    assert Counter(player.moves([chess.Board()] * 1000))[e4] / 1000 == pytest.approx(
        share, abs=0.05
    )
    assert player.policy(chess.Board())[e4] == pytest.approx(9 / 28)


def test_a_seed_repeats_the_moves(boards):
    first, again, other = (
        NetworkPlayer(LikingNetwork(), temperature=1, seed=seed).moves(boards[:30])
        for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("fen", "likes", "avoid", "played"),
    [
        pytest.param("7k/8/8/8/8/8/8/R3K3 w", 3, True, "a1a3", id="ahead"),
        pytest.param("7k/8/8/8/8/8/8/R3K3 w", 3, False, "a1a2", id="allowed"),
        pytest.param("1r5k/8/8/8/8/8/8/R3K3 w", 3, True, "a1a2", id="level"),
        pytest.param("7k/8/8/8/8/8/8/R3K3 w", 9, True, "a1a2", id="no-plausible-alternative"),
    ],
)
def test_repetition_is_avoided_only_when_ahead(fen, likes, avoid, played):
    board = play_moves(chess.Board(fen), "Ra2 Kg8 Ra1 Kh8")
    player = NetworkPlayer(LikingNetwork(a1a2=likes, a1a3=2), avoid_repetition=avoid)
    assert player.move(board).uci() == played
    assert Counter(player.policy(board)).most_common(1)[0][0].uci() == "a1a2"
    assert len(board.move_stack) == 4


def test_the_rating_to_imitate_replaces_a_games_own_but_not_a_callers():
    network = LikingNetwork()
    player = NetworkPlayer(network, rating=1500, play_for="win")
    player.moves([chess.Board()] * 3, [GameRatings(2100, 900), (2100, None), (None, None)])
    assert network.seen[0].ratings.tolist() == [[1500, 1500], [2100, 1500], [1500, 1500]]
    assert network.seen[0].outcome.tolist() == [Outcome.WIN] * 3


def test_outcomes_come_only_from_a_network_with_that_head():
    [chances] = NetworkPlayer(scrambled("squares")).outcomes([chess.Board()])
    assert sum(chances) == pytest.approx(1, abs=1e-5)
    assert NetworkPlayer(scrambled("encoder")).outcomes([chess.Board()]) is None


def test_diverged_weights_are_reported():
    with pytest.raises(ChessexpError, match="not numbers"):
        NetworkPlayer(LikingNetwork(e2e4=math.nan)).move(chess.Board())


@pytest.mark.parametrize(
    "options",
    [{"temperature": -1}, {"temperature": math.nan}, {"rating": 99999}, {"device": "abacus"}],
)
def test_an_impossible_option_is_named(run_folder, options):
    with pytest.raises(ChessexpError, match=next(iter(options))):
        chessexp.load(run_folder, **options)


@pytest.mark.parametrize(("fen", "ending"), [(MATED, "checkmate"), (STALEMATED, "stalemate")])
@pytest.mark.engine
def test_every_player_refuses_a_finished_game(run_folder, fen, ending):
    for spec in (run_folder, "random", "minimax:1", "stockfish:1"):
        with chessexp.load(spec) as player, pytest.raises(ChessexpError, match=ending):
            player.move(chess.Board(fen))


@pytest.mark.parametrize("file", ["", MODEL_FILE], ids=["folder", "file"])
def test_move_answers_with_the_saved_networks_policy(run_folder, file, capsys):
    main(["move", str(run_folder / file), "--moves", "1. e4 c5", "--json"])
    answer = json.loads(capsys.readouterr().out)
    board = play_moves(chess.Board(), "e4 c5")
    policy = NetworkPlayer(scrambled("squares")).policy(board)
    listed = {chess.Move.from_uci(c["move"]): c["probability"] for c in answer["candidates"]}
    assert listed == pytest.approx(policy)
    assert answer["move"] == answer["candidates"][0]["move"] == max(policy, key=policy.get).uci()
    assert board.parse_san(answer["san"]).uci() == answer["move"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--fen", MATED], "over by checkmate"),
        (["--moves", "f3 e5 g4 Qh4#"], "over by checkmate"),
        (["--fen", "8/8/8 w - -"], "Cannot read the FEN"),
        (["--moves", "e5"], "'e5' is illegal"),
    ],
)
def test_move_refuses_in_one_line(run_folder, flags, reason):
    assert reason in refusal("move", run_folder, *flags)

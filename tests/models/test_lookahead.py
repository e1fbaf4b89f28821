import random

import chess
import pytest
import torch

import chessexp
from chessexp.config.compose import load_config
from chessexp.models.model_file import save_model
from chessexp.models.registry import build_model
from chessexp.models.squares.board import read_board
from chessexp.models.squares.lookahead import COUNTS, Bitboards, popcount
from chessexp.training.starting_model import starting_model
from tests.encoding_support import encode_positions
from tests.support import random_boards, run_chessexp

SPECIAL = [
    "r3k2r/8/8/8/8/8/8/R3K2R b KQkq - 0 1",
    "7k/8/8/3pP3/4K3/8/8/8 w - d6 0 2",
    "1n2k2r/P5P1/8/8/8/8/8/4K3 w k - 0 1",
    "6k1/5ppp/8/6NQ/8/8/8/6K1 w - - 0 1",
]
VALUES = {chess.QUEEN: 9, chess.ROOK: 5, chess.BISHOP: 3, chess.KNIGHT: 3, chess.PAWN: 1}


def counts_by_python_chess(board, side):
    def attackers(color, square):
        return [board.piece_type_at(each) for each in board.attackers(color, square)]

    ours = [attackers(side, square) for square in chess.SQUARES]
    theirs = [attackers(not side, square) for square in chess.SQUARES]
    king = board.king(side)
    zone = board.attacks(king)

    def by_cheaper(square, kind):
        return any(VALUES.get(each, 99) < VALUES[kind] for each in theirs[square])

    def rank(square):
        return square // 8 if side else 7 - square // 8

    def pawns(color, square, files, ranks):
        return any(
            abs(pawn % 8 - square % 8) in files and rank(pawn) - rank(square) in ranks
            for pawn in board.pieces(chess.PAWN, color)
        )

    def count(squares, test):
        return sum(bool(test(square)) for square in squares)

    found = {"check": int(bool(theirs[king]))}
    for kind in VALUES:
        name, men = chess.piece_name(kind), board.pieces(kind, side)
        found[f"hanging {name}"] = sum(
            bool(by_cheaper(s, kind) or (theirs[s] and not ours[s])) for s in men
        )
        found[f"outnumbered {name}"] = sum(len(theirs[s]) > 1 >= len(ours[s]) for s in men)
        found[f"attacked {name}"] = sum(bool(theirs[s]) for s in men)
        if kind != chess.PAWN:
            found[f"{name} mobility"] = sum(
                kind in ours[s] and board.color_at(s) != side and not by_cheaper(s, kind)
                for s in chess.SQUARES
            )
            stand_in = board.copy(stack=False)
            stand_in.set_piece_at(king, chess.Piece(kind, side))
            found[f"safe {name} checks"] = sum(
                kind in theirs[s] and not ours[s] and board.color_at(s) in (side, None)
                for s in stand_in.attacks(king)
            )
    own = chess.SquareSet(board.occupied_co[side])
    own_pawns, ahead, anywhere = board.pieces(chess.PAWN, side), range(1, 8), range(-7, 8)
    return found | {
        "undefended": count(own, lambda s: s != king and not ours[s]),
        "king zone attacked": count(zone, lambda s: theirs[s]),
        "king zone attacked twice": count(zone, lambda s: len(theirs[s]) > 1),
        "flight squares": count(zone - own, lambda s: not theirs[s]),
        "queen contact checks": count(
            zone - board.occupied_co[not side],
            lambda s: chess.QUEEN in theirs[s] and len(theirs[s]) > 1 and len(ours[s]) == 1,
        ),
        "passed": count(own_pawns, lambda s: not pawns(not side, s, (0, 1), ahead)),
        "doubled": count(own_pawns, lambda s: pawns(side, s, (0,), range(-7, 0))),
        "isolated": count(own_pawns, lambda s: not pawns(side, s, (1,), anywhere)),
        "rooks on open files": count(
            board.pieces(chess.ROOK, side), lambda s: not pawns(side, s, (0,), anywhere)
        ),
        "outposts": count(
            own & (board.knights | board.bishops),
            lambda s: (
                3 <= rank(s) <= 5 and chess.PAWN in ours[s] and not pawns(not side, s, (1,), ahead)
            ),
        ),
        "space": count(chess.SQUARES, lambda s: rank(s) > 3 and ours[s] and not theirs[s]),
    }


@pytest.mark.slow
def test_the_counts_before_and_after_a_move_agree_with_python_chess():
    rng = random.Random(0)
    cases = [(board, rng.choice(list(board.legal_moves))) for board in random_boards(1500)[::5]]
    cases += [(board, move) for board in map(chess.Board, SPECIAL) for move in board.legal_moves]
    cases = [(board, move) for board, move in cases if move.promotion in (None, chess.QUEEN)]
    read, bitboards = read_board(encode_positions([b for b, _ in cases]).tokens), Bitboards()
    squares = torch.tensor([[move.from_square, move.to_square] for _, move in cases]) ^ read.flip
    counts, _ = bitboards.count(bitboards.after(read, *squares.split(1, 1)).flatten(2))
    counts = counts.unflatten(2, (len(cases), 2))
    for (board, move), found in zip(cases, counts.permute(2, 3, 0, 1).tolist(), strict=True):
        after = board.copy()
        after.push(move)
        for position, by_side in zip((board, after), found, strict=True):
            for side, values in zip((board.turn, not board.turn), by_side, strict=True):
                expected = counts_by_python_chess(position, side)
                assert dict(zip(COUNTS, values, strict=True)) == expected, (board.fen(), move)
    assert counts.flatten(2).amax((0, 2)).all(), "some count was never tried"


def test_popcount_counts_the_sign_bit_too():
    rng = random.Random(0)
    masks = [0, 2**63, 2**64 - 1, *(rng.getrandbits(64) for _ in range(100))]
    signed = torch.tensor(masks, dtype=torch.uint64).view(torch.int64)
    assert popcount(signed).tolist() == [mask.bit_count() for mask in masks]


def policies(player):
    boards = [*map(chess.Board, SPECIAL), *random_boards(120)]
    with chessexp.load(player) as loaded:
        return [p for policy in loaded.policies(boards) for p in policy.values()]


@pytest.mark.parametrize(
    ("overrides", "is_on"),
    [
        ([], True),
        (["model.lookahead=false"], False),
        (["model=squares"], False),
        (["init_from=pretrained:3"], False),
        (["init_from=pretrained:3", "model=squares"], False),
        (["init_from=pretrained:3", "model=squares_lookahead"], True),
    ],
)
def test_it_is_the_default_for_new_weights_and_is_added_to_others_on_request(overrides, is_on):
    network = starting_model(load_config(overrides)).network
    assert (network.lookahead is not None) == is_on


@pytest.mark.slow
def test_added_to_trained_weights_it_starts_without_effect(tmp_path):
    overrides = ["model=squares", "init_from=pretrained:3", "model.lookahead=true"]
    config, network = starting_model(load_config(overrides))
    assert network.lookahead is not None
    save_model(file := tmp_path / "a.safetensors", network, config.model.to_dict())
    assert policies(file) == pytest.approx(policies("pretrained:3"), abs=1e-4)


@pytest.mark.slow
def test_its_graph_agrees_with_torch(tmp_path):
    settings = {"name": "squares", "width": 16, "layers": 1, "heads": 1, "outcome_weight": 0}
    torch.manual_seed(0)
    network = build_model(settings := settings | {"lookahead": True})
    save_model(file := tmp_path / "a.safetensors", network, settings)
    without_effect = policies(file)
    torch.nn.init.normal_(network.lookahead.score.weight)
    save_model(file, network, settings)
    assert policies(file) != pytest.approx(without_effect, abs=1e-2)
    run_chessexp("export", file, tmp_path / "export")
    assert policies(tmp_path / "export/model.onnx") == pytest.approx(policies(file), abs=1e-4)

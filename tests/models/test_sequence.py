import copy
import itertools
import random

import chess
import pytest
import torch
from torch.utils._pytree import tree_map_only

from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.errors import ChessexpError
from chessexp.models import sequence
from chessexp.models.interface import loader_arguments
from chessexp.models.model_file import load_model, save_model
from chessexp.models.registry import build_model
from chessexp.notation.batches import Targets
from chessexp.notation.clocks import Clocks
from chessexp.notation.histories import GAME_MOVES, GAME_SLOTS
from chessexp.notation.moves import decode_move, encode_move
from tests.encoding_support import encode_move_lists, encode_positions
from tests.models.model_support import scramble

SETTINGS = {"name": "sequence", "width": 30, "layers": 2, "heads": 2}  # a head of odd size


@pytest.fixture
def network():
    torch.manual_seed(0)
    return scramble(build_model(SETTINGS))


def game(seed, plies, opening=()):
    """Return a random game's boards, each with its moves so far."""
    rng, boards = random.Random(seed), [chess.Board()]
    for ply in range(plies):
        boards.append(board := boards[-1].copy())
        board.push(opening[ply] if ply < len(opening) else rng.choice([*board.legal_moves]))
    return boards


def asked(network, boards, white=2200, base=180):
    ratings = [(white, 1500)[:: 1 if board.turn else -1] for board in boards]
    clocks = [Clocks(base_seconds=base, increment_seconds=2)] * len(boards)
    positions = encode_positions(
        boards, ratings, columns=network.input_columns, clocks=clocks, history=True
    )
    return positions, encode_move_lists([[*board.legal_moves] for board in boards])


def in_one_pass(network, boards):
    """Ask about all of a game's boards as training does, in one row that holds all its moves."""
    positions, legal = asked(network, boards)
    row = {GAME_MOVES: positions.columns[GAME_MOVES][-1:], GAME_SLOTS: torch.arange(len(boards))}
    return positions._replace(columns=positions.columns | row), legal


def test_changing_later_moves_changes_no_earlier_answer(network):
    boards = game(1, 30)
    other = game(2, 30, opening=boards[12].move_stack)
    (positions, legal), changed = in_one_pass(network, boards), in_one_pass(network, other)[0]
    answers = network.log_probs(positions, legal)
    same = (answers == network.log_probs(changed, legal)).all(1)
    assert same.tolist() == [True] * 13 + [False] * 18
    torch.testing.assert_close(answers, network.log_probs(*asked(network, boards)))


def test_cached_and_uncached_answers_agree(network, monkeypatch):
    monkeypatch.setattr(sequence, "MOST_GAMES", 12)
    rng = random.Random(0)
    first = game(1, 40)
    boards = [*first, *game(2, 40, opening=first[9].move_stack), *game(3, 5)]
    for _ in range(30):  # going on, taking back, branching, and other players of the same moves
        told = {"white": rng.choice([2200, 2200, None]), "base": rng.choice([180, 180, None])}
        question = asked(network, rng.choices(boards, k=rng.randint(1, 6)), **told)
        expected = network.log_probs(*question)
        torch.testing.assert_close(network.cached_log_probs(*question), expected)


def test_play_reads_each_move_once_until_the_weights_change(network):
    read, boards = [], game(1, 10)
    network.blocks[0].qkv.register_forward_hook(lambda _, x, __: read.append(x[0].size(1)))
    for ply in (4, 5, 7, 7):
        network.cached_log_probs(*asked(network, [boards[ply]]))
    with torch.no_grad():
        network.blocks[0].qkv.weight.mul_(1.5)
    question = asked(network, [boards[8]])
    cached = network.cached_log_probs(*question)
    assert read == [5, 1, 2, 1, 9]
    torch.testing.assert_close(cached, copy.deepcopy(network).log_probs(*question))


def test_the_prefix_is_read_and_can_be_hidden(network):
    boards = game(1, 3)
    told = [{}, {"white": 1000}, {"base": 900}]
    answers = [network.log_probs(*asked(network, boards, **each)) for each in told]
    assert not any((answers[0] == other).all(1).any() for other in answers[1:])
    moves = asked(network, boards)[1][:, 0]
    hiding = Targets(moves, torch.zeros(4), torch.zeros(4, 4))
    losses = {network.loss(asked(network, boards, **each)[0], hiding).item() for each in told}
    assert len(losses) == 1


def test_each_move_of_each_piece_has_a_word_of_its_own(network):
    possible = set()
    for symbol in "QNPp":
        for square in chess.SQUARES[8:56] if symbol in "Pp" else chess.SQUARES:
            board = chess.Board.empty()
            board.turn = symbol.isupper()
            board.set_piece_at(square, chess.Piece.from_symbol(symbol))
            possible |= {*board.pseudo_legal_moves}
            for prey in board.attacks(square):
                board.set_piece_at(prey, chess.Piece(chess.ROOK, not board.turn))
            possible |= {*board.pseudo_legal_moves}
    vocabulary = network.vocabulary
    indices = torch.tensor(sorted(map(encode_move, possible)))
    assert {*map(decode_move, vocabulary.moves)} == possible
    assert torch.equal(vocabulary.moves[vocabulary.token(indices)], indices)


def test_a_game_is_memorised_and_stored(tmp_path):
    torch.manual_seed(0)
    network, boards = build_model(SETTINGS), game(1, 20)
    positions, legal = in_one_pass(network, boards[:-1])
    targets = Targets(encode_move_lists([boards[-1].move_stack])[0], torch.zeros(20))
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(25):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=_ == 0):
            loss = network.loss(positions, targets)
        loss.backward()
        optimizer.step()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    save_model(tmp_path / "model.safetensors", network, SETTINGS)
    network = load_model(tmp_path).network
    best = network.log_probs(positions, legal).argmax(1, keepdim=True)
    assert legal.gather(1, best)[:, 0].tolist() == targets.move.tolist()
    assert network.best_guess(positions).tolist() == targets.move.tolist()


def test_a_position_without_its_history_is_refused(network):
    board = game(1, 6)[-1]
    passed = board.copy()
    passed.push(chess.Move.null())
    for bare in (chess.Board(board.fen()), board.copy(stack=2), passed):
        with pytest.raises(ChessexpError, match="Give every move from the start position"):
            asked(network, [board, bare])
    with pytest.raises(ChessexpError, match="history=True"):
        network.best_guess(encode_positions([board]))


def test_padding_leaves_the_loss_and_the_gradients(network):
    boards = [game(seed, plies)[-1] for seed, plies in enumerate([0, 3, 9, 20, 33])]
    positions, legal = asked(network, boards)
    padded = sequence.pad_games(positions.columns[GAME_MOVES], positions.columns[GAME_SLOTS])
    assert padded[0].shape == (6, 48)
    found = []
    for more in ({}, dict(zip((GAME_MOVES, GAME_SLOTS), padded, strict=True))):
        batch = positions._replace(columns=positions.columns | more)
        loss = network.loss(batch, Targets(legal[:, 0], torch.zeros(5)))
        found.append([loss, *torch.autograd.grad(loss, [*network.parameters()])])
    torch.testing.assert_close(*found)


@pytest.mark.slow
def test_an_accelerator_sees_few_shapes(network, shards):
    wanted = loader_arguments(network)
    data = PositionsDataModule([shards], {"batch_size": 2048}, seed=1, **wanted)
    batches = {
        batch.positions.columns[GAME_MOVES].shape: batch
        for batch in itertools.islice(data.train_dataloader(), 40)
    }
    seen = set()
    network.blocks[0].qkv.register_forward_pre_hook(lambda _, args: seen.add(args[0].shape))
    for batch in batches.values():
        network.to("meta").loss(*tree_map_only(torch.Tensor, lambda x: x.to("meta"), batch[:2]))
    assert len(seen) <= 6 < 20 <= len(batches)

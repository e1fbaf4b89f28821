from collections import Counter
from itertools import islice

import chess
import pytest
import torch

from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.notation.histories import GAME_MOVES, GAME_SLOTS
from chessexp.notation.moves import NO_MOVE, decode_move
from chessexp.notation.tokens import encode_board
from tests.datamodules.loader_support import data_settings, listed, make_games, prepare_games


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two sets, so that a batch can span two windows. Some of their games begin at a FEN."""
    folder = tmp_path_factory.mktemp("games")
    return [prepare_games(make_games(110, seed), folder / str(seed)) for seed in (0, 1)]


def module(folders, history=True, **settings):
    return PositionsDataModule(folders, data_settings(**settings), 1, history=history)


def histories(batch):
    flat, found = batch.positions.columns[GAME_MOVES].flatten().tolist(), []
    for slot in batch.positions.columns[GAME_SLOTS].tolist():
        start = slot - flat[slot::-1].index(NO_MOVE)
        found.append(flat[start + 1 : slot + 1])
    return found


@pytest.mark.parametrize("row_filter", [{}, {"winner_only": True}, {"subset_size": 300}])
def test_each_position_comes_with_the_moves_that_lead_to_it(folders, row_filter):
    data = module(folders, filter=row_filter, shuffle_window=100)
    trained = list(islice(data.batches.stream(), data.steps_per_epoch))
    assert {len(batch.targets.move) for batch in trained} == {64}
    for batch in [*trained[::4], *data.val_dataloader()]:
        for tokens, moves in zip(batch.positions.tokens, histories(batch), strict=True):
            board = chess.Board()
            for move in moves:
                board.push(decode_move(move))
            assert encode_board(board) == bytes(tokens.tolist())


def test_a_filter_masks_positions_and_only_games_from_a_fen_are_left_out(folders, capsys):
    settings = {"filter": {"winner_only": True}, "batch_size": 1}
    by_rows, by_games = (
        Counter(listed(islice(data.batches.stream(), data.train_positions)))
        for data in (module(folders, history, **settings) for history in (False, True))
    )
    assert not by_games - by_rows
    assert 0 < (by_rows - by_games).total() < by_rows.total() / 10
    assert "training positions of games that begin at a FEN" in capsys.readouterr().err


def test_a_batch_is_the_same_from_any_start_on_any_ranks_and_pieces(folders):
    def rows(batches):
        noise = torch.cat([batch.targets.noise for batch in batches]).tolist()
        return listed(batches), [moves for batch in batches for moves in histories(batch)], noise

    batches = module(folders, shuffle_window=100).batches
    whole = list(islice(batches.stream(), batches.steps_per_epoch + 2))
    for step in range(0, len(whole), 3):
        streams = [batches.stream(step, rank=rank, ranks=2, micro_batches=4) for rank in range(2)]
        assert rows([piece for each in streams for piece in islice(each, 4)]) == rows([whole[step]])
    first = whole[0]
    assert rows([first]) != rows([whole[batches.steps_per_epoch]])
    games = sum(not moves for moves in histories(first))
    assert len(first.targets.noise.unique(dim=0)) == games < 8

import struct

import chess
import chess.polyglot
import pytest

from chessexp.errors import ChessexpError
from chessexp.evaluation.openings.books import open_book
from chessexp.notation.parsing import play_moves
from tests.evaluation.evaluation_support import command_json

ITALIAN = "e4 e5 Nf3 Nc6 Bc4 Bc5"


def entry(line, uci, weight):
    move = chess.Move.from_uci(uci)
    key = chess.polyglot.zobrist_hash(play_moves(chess.Board(), line))
    return struct.pack(">QHHI", key, move.from_square << 6 | move.to_square, weight, 0)


ENTRIES = sorted(
    [
        entry("", "d2d4", 3),
        entry("", "e2e4", 9),
        entry("", "a2a4", 0),
        entry(ITALIAN, "e1h1", 2),
        entry("e4", "e7e5", 1),
    ]
)


def test_moves_rank_by_weight_and_castling_is_respelt(tmp_path, capsys):
    (path := tmp_path / "Book.BIN").write_bytes(b"".join(ENTRIES))
    book = open_book(path)
    for line, expected in (("", [("e2e4", 9), ("d2d4", 3)]), (ITALIAN, [("e1g1", 2)]), ("d4", [])):
        moves = book.moves(play_moves(chess.Board(), line))
        assert [(move.uci(), weight) for move, weight in moves.items()] == expected
    result = command_json(capsys, "openings", "random", "--book", path)
    assert [line["answers"][0]["most_popular"] for line in result["lines"]] == ["e4", "e5"]
    assert result["book_positions"] == 2


@pytest.mark.parametrize(
    "content",
    [b"", b"".join(ENTRIES)[:-3], b"".join(ENTRIES[::-1])],
    ids=["empty", "cut-off", "unsorted"],
)
def test_a_damaged_book_is_refused(tmp_path, content):
    (path := tmp_path / "book.bin").write_bytes(content)
    with pytest.raises(ChessexpError, match="not a Polyglot book"):
        open_book(path)

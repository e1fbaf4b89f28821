"""Positions and moves as people type and paste them."""

import re

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.tokens import MAX_PIECES

MAX_FEN_LENGTH = 1000
MAX_MOVES_LENGTH = 100_000

_QUOTES = "\"'`“”‘’"
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–—−", "-"))
_FIGURINES = str.maketrans("♔♕♖♗♘♚♛♜♝♞", "KQRBNKQRBN", "♙♟")
_MOVE_NUMBER = re.compile(r"(?<![\w-])\d+\s*[.…]+")
_NOT_A_MOVE = re.compile(r"1-0|0-1|1/2-1/2|½-½|\*|[.…]+|\$\d+|[!?]+|e\.p\.|[1-9]\d*")
_FAULTS = {
    chess.Status.EMPTY_BOARD: "the board is empty",
    chess.Status.MISSING_KING: "a king is missing",
    chess.Status.TOO_MANY_KINGS: "a side has more than one king",
    chess.Status.PAWNS_ON_BACKRANK: "a pawn stands on the first or last rank",
    chess.Status.OPPOSITE_CHECK: "the side not to move is in check",
    chess.Status.IMPOSSIBLE_CHECK: "no move could have given this check",
    chess.Status.TOO_MUCH_MATERIAL: "a side has more pieces than promotions can explain",
}


class Chess960Error(ChessexpError):
    """The position has the castling rights of Chess960."""


def parse_fen(text: str, *, fill_in: bool = False) -> chess.Board:
    """Return the valid position that a FEN or EPD describes, without rights it cannot have.

    With `fill_in`, fields that are left out mean White to move and no rights.

    >>> parse_fen('"4k3/8/8/3P4/8/8/8/4K2R_w_KQkq_e6"').fen(en_passant="fen")
    '4k3/8/8/3P4/8/8/8/4K2R w K - 0 1'
    """
    if len(text) > MAX_FEN_LENGTH:
        raise ChessexpError(f"The FEN is over {MAX_FEN_LENGTH} characters long. Give one position.")
    tidy = text.translate(_DASHES).replace("_", " ").replace("%20", " ").partition(";")[0]
    fields = tidy.strip().strip(_QUOTES).split()
    if fields == ["startpos"]:
        return chess.Board()
    if fill_in and fields:
        fields += ["w", "-", "-"][len(fields) - 1 :]
    if len(fields) < 4:
        raise ChessexpError(
            f"The FEN {text!r} is incomplete. Give the board, the side to move, the castling "
            f"rights and the en passant square, as in {chess.STARTING_FEN!r}."
        )
    placement, turn, castling, en_passant, *tail = fields
    counters = [] if tail and tail[0][0].isalpha() else tail[:2]  # a word opens an EPD operation
    if tail[2:] and counters and not tail[2][0].isalpha():
        counters = tail  # python-chess names the surplus
    castling = "".join(sorted(castling, key=str.islower))
    try:
        board = chess.Board(" ".join([placement, turn.lower(), castling, en_passant, *counters]))
    except ValueError as error:
        raise ChessexpError(f"Cannot read the FEN: {error}. Correct that field.") from error
    if board.status() or board.ep_square is not None:  # most positions need no tidying
        _drop_impossible_rights(board, castling)
        _check_position(board)
    return board


def _drop_impossible_rights(board: chess.Board, castling: str) -> None:
    board.chess960 = True
    shuffled_rights = board.clean_castling_rights()
    board.chess960 = False
    if shuffled_rights & ~board.clean_castling_rights():
        # `KQkq` is also what a board editor leaves behind after a king or rook has moved.
        names_files = not set(castling) <= set("KQkq")
        if names_files or _is_shuffled_array(board):
            raise Chess960Error(
                f"The FEN's castling rights {castling!r} are those of Chess960, which is not "
                "supported. Write - for the rights to play the position without castling."
            )
    board.castling_rights = board.clean_castling_rights()
    if board.status() & chess.Status.INVALID_EP_SQUARE or not board.has_legal_en_passant():
        board.ep_square = None


def _is_shuffled_array(board: chess.Board) -> bool:
    """Tell whether both kings face each other off the e-file, or their rooks off the corners."""
    kings, rooks = board.kings & chess.BB_BACKRANKS, board.rooks & chess.BB_BACKRANKS
    mirrored = kings == chess.flip_vertical(kings) and rooks == chess.flip_vertical(rooks)
    return mirrored and (board.occupied & chess.BB_BACKRANKS).bit_count() >= 14


def _check_position(board: chess.Board) -> None:
    status = board.status()
    faults = [reason for flag, reason in _FAULTS.items() if status & flag]
    if board.occupied.bit_count() > MAX_PIECES:
        faults = [f"it has more than {MAX_PIECES} pieces"]
    if faults:
        raise ChessexpError(
            f"The FEN {board.fen()!r} is not a legal position: {faults[0]}. Correct the board."
        )


def play_moves(board: chess.Board, text: str) -> chess.Board:
    """Play moves in SAN or UCI on `board` and return it. On an error the board is unchanged.

    >>> play_moves(chess.Board(), "1.e4 c7c5, 2. Nf3!? {the main line}").peek()
    Move.from_uci('g1f3')
    """
    if len(text) > MAX_MOVES_LENGTH:
        raise ChessexpError(f"The moves are over {MAX_MOVES_LENGTH} characters. Give one game.")
    tidy = re.sub(r"\{[^{}]*\}", " ", text.translate(_DASHES).translate(_FIGURINES))
    words = _MOVE_NUMBER.sub(" ", tidy.strip().strip(_QUOTES)).replace(",", " ").split()
    trial = board.copy(stack=False)
    for word in words:
        if not _NOT_A_MOVE.fullmatch(word):
            trial.push(_parse_move(trial, word))
    for move in trial.move_stack:
        board.push(move)
    return board


def _parse_move(board: chess.Board, word: str) -> chess.Move:
    spelling = word.rstrip("!?+#").removesuffix("e.p.")
    if re.fullmatch(r"o-o(-o)?", spelling):
        spelling = spelling.upper()
    elif re.fullmatch(r"([A-H][1-8]){2}[QRBN]?", spelling):  # in SAN a file is a small letter
        spelling = spelling.lower()
    elif re.match(r"[nrqk]", spelling):  # a small b is a file, never a bishop
        spelling = spelling.capitalize()
    try:
        move = board.parse_san(spelling)  # also reads UCI, as fully specified SAN
    except chess.AmbiguousMoveError:
        problem = "is ambiguous", "Name the piece's file or rank, as in Nbd2"
    except chess.IllegalMoveError:
        problem = "is illegal", "Check it and the moves before it"
    except ValueError:
        problem = "is not a move", "Write moves in SAN (Nf3) or UCI (g1f3)"
    else:
        if move:
            return move
        problem = "is a null move", "Give a FEN of the position after it"
    raise ChessexpError(f"{word[:40]!r} {problem[0]} in {board.fen()}. {problem[1]}.")

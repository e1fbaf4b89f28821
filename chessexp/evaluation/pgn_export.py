"""Games as PGN, and as a page that replays one."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import chess
import chess.pgn
import chess.svg
import jinja2

from chessexp.files import write_text


def new_game(board: chess.Board, tags: Mapping[str, str]) -> chess.pgn.Game:
    """Return the board's moves as a game. A tag's text cannot break out of its line."""
    game = chess.pgn.Game.from_board(board)
    for name, value in tags.items():
        if name not in ("FEN", "SetUp"):  # the board has set those
            game.headers[name] = " ".join(value.splitlines())
    return game


def write_games(path: Path, games: Iterable[chess.pgn.Game]) -> None:
    write_text(path, "".join(f"{game.accept(chess.pgn.StringExporter())}\n\n" for game in games))


def replay_page(game: chess.pgn.Game) -> str:
    """Return an HTML page, needing no network, that steps through the game."""
    board = game.board()
    frames: list[dict[str, object]] = [{"board": board.board_fen(), "label": "start", "marked": []}]
    for move in game.mainline_moves():
        label = board.variation_san([move])
        board.push(move)
        marked = [chess.square_mirror(square) for square in (move.from_square, move.to_square)]
        frames.append({"board": board.board_fen(), "label": label, "marked": marked})
    pieces = {symbol: chess.svg.piece(chess.Piece.from_symbol(symbol)) for symbol in "KQRBNPkqrbnp"}
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    page = templates.get_template("replay.html")
    return page.render(tags=game.headers, frames=frames, pieces=pieces)

"""Games as PGN, and as a page that replays one."""

from collections.abc import Callable, Iterable
from pathlib import Path

import chess
import chess.pgn
import chess.svg
import jinja2

from chessexp.evaluation.game_sources import board_at
from chessexp.files import write_text
from chessexp.notation.games import Game, new_game, set_clocks
from chessexp.outputs import Outputs, Place

REPLAYS = 4  # games of a match that can be stepped through in W&B

SaveGames = Callable[[Iterable[chess.pgn.Game]], None]


def as_pgn(game: Game) -> chess.pgn.Game:
    """Return the game with its tags and `[%clk]` comments, wherever it was read from."""
    known = {"Result": game.result, "WhiteElo": game.white_elo, "BlackElo": game.black_elo}
    if game.base_seconds is not None:
        known["TimeControl"] = f"{game.base_seconds}+{game.increment_seconds or 0}"
    tags = game.tags | {name: str(value) for name, value in known.items() if value is not None}
    tags.pop("Variant", None)  # python-chess knows fewer names for standard chess than are in use
    record = new_game(board_at(game, len(game.moves)), tags)
    # Shards hold the clock before each move, and so lack the reading after each side's last.
    set_clocks(record, game.clocks_after or game.clocks[2:])
    return record


def games_text(games: Iterable[chess.pgn.Game]) -> str:
    return "".join(f"{game.accept(chess.pgn.StringExporter())}\n\n" for game in games)


def write_games(path: Path, games: Iterable[chess.pgn.Game]) -> None:
    """Write a file of chessexp's own. For one that a user names, see `games_saver`."""
    write_text(path, games_text(games))


def games_saver(outputs: Outputs, place: Place | None) -> SaveGames | None:
    """Check now that the user's path may be written, and return what writes games to it."""
    if place is None:
        return None
    outputs.check(place)
    has_written = False

    def save(games: Iterable[chess.pgn.Game]) -> None:
        nonlocal has_written  # a ladder saves after each level, also where the cache is read-only
        outputs.write_text(place, games_text(games), recognised=has_written)
        has_written = True

    return save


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

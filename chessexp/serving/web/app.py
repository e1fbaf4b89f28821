"""The browser board's routes. The server keeps no game: each request carries its tab's."""

import datetime
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import chess
from flask import Flask, Response, render_template, request
from werkzeug.exceptions import HTTPException

from chessexp.errors import ChessexpError, one_line
from chessexp.notation.parsing import play_moves
from chessexp.notation.ratings import MAX_RATING
from chessexp.players.base import Player
from chessexp.serving.opinions import MAX_TEMPERATURE, Network
from chessexp.serving.web.games import WebGame, check_length
from chessexp.serving.web.pasted_games import read_pasted
from chessexp.serving.web.second_opinion import SecondOpinion

CANDIDATES = 5
MAX_REQUEST_BYTES = 1_000_000
# Chessground draws its pieces from data: images and sets a style attribute on its arrows.
CONTENT_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'"
)

Json = dict[str, Any]


class SharedPlayer:
    """One player for all tabs, set up for the game of whichever is asking."""

    def __init__(self, player: Player) -> None:
        self._player, self._lock = player, threading.Lock()

    def reply(self, game: WebGame) -> chess.Move:
        with self._playing(game) as player:
            return player.move(game.board)

    def opinion(self, game: WebGame) -> Json:
        board = game.board
        with self._playing(game) as player:
            policy = player.policy(board)
            outcomes = player.outcomes([board]) if isinstance(player, Network) else None
        likeliest = sorted(policy, key=policy.__getitem__, reverse=True)[:CANDIDATES]
        mover, opponent = chess.COLOR_NAMES[board.turn], chess.COLOR_NAMES[not board.turn]
        return {
            "candidates": [
                {"move": move.uci(), "san": board.san(move), "probability": policy[move]}
                for move in likeliest
                if policy[move]
            ],
            "policy": {move.uci(): probability for move, probability in policy.items()},
            "forecast": outcomes and dict(zip((opponent, "draw", mover), outcomes[0], strict=True)),
        }

    @contextmanager
    def _playing(self, game: WebGame) -> Iterator[Player]:
        player = self._player
        with self._lock:
            if isinstance(player, Network):
                player.temperature, player.rating = game.temperature, game.rating
            if hasattr(player, "reseed"):  # so that a game's luck is its own
                player.reseed(hash((game.seed, len(game.board.move_stack))))
            yield player


def create_app(player: Player, stockfish: SecondOpinion) -> Flask:
    """Return the application. A network's temperature and rating are those of a first game."""
    app = Flask(__name__)
    # Checking the Host header keeps out web pages that point their own name at this machine.
    app.config.update(
        TRUSTED_HOSTS=["localhost", "127.0.0.1"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES
    )
    shared = SharedPlayer(player)
    page = {
        "name": player.name,
        "is_network": isinstance(player, Network),
        "temperature": getattr(player, "temperature", 0),
        "rating": getattr(player, "rating", None),
        "max_temperature": MAX_TEMPERATURE,
        "max_rating": MAX_RATING,
    }

    @app.get("/")
    def board_page() -> str:
        return render_template("board.html", **page)

    @app.post("/api/position")
    def position() -> Json:
        return _sent_game().describe()

    @app.post("/api/reply")
    def reply() -> Json:
        return {"move": shared.reply(_sent_game()).uci()}

    @app.post("/api/opinion")
    def opinion() -> Json:
        return shared.opinion(_sent_game())

    @app.post("/api/stockfish")
    def stockfish_choice() -> Json:
        return stockfish.choice(_sent_game().board)

    @app.post("/api/typed")
    def typed_move() -> Json:
        moves = play_moves(_sent_game().board.copy(stack=False), _sent_text()).move_stack
        if len(moves) != 1:
            raise ChessexpError("Type one move, such as Nf3 or g1f3.")
        return {"move": moves[0].uci()}

    @app.post("/api/paste")
    def pasted_game() -> Json:
        board = read_pasted(_sent_text())
        check_length(len(board.move_stack))
        return {
            "start": board.root().fen(),
            "moves": [move.uci() for move in board.move_stack],
            "turn": chess.COLOR_NAMES[board.turn],
        }

    @app.post("/api/pgn")
    def pgn() -> Json:
        now = datetime.datetime.now()
        return {
            "pgn": _sent_game().to_pgn(player.name, now.date()),
            "filename": f"chessexp-{now:%Y-%m-%d-%H%M%S}.pgn",
        }

    app.register_error_handler(ChessexpError, lambda error: ({"error": one_line(error)}, 400))
    app.register_error_handler(HTTPException, _explain_refusal)
    app.after_request(_add_policies)
    return app


def _sent() -> Json:
    if not isinstance(sent := request.get_json(), dict):
        raise ChessexpError("The request is not a JSON object. Reload the page.")
    return sent


def _sent_game() -> WebGame:
    return WebGame.from_json(_sent())


def _sent_text() -> str:
    return str(_sent().get("text", ""))


def _explain_refusal(error: HTTPException) -> tuple[Json, int]:
    message = "The text is too long. Paste one game." if error.code == 413 else error.description
    return {"error": message}, error.code or 500


def _add_policies(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = CONTENT_POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response

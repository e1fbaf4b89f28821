"""The browser board's server, on loopback. It keeps no game: each request carries its tab's."""

import datetime
import errno
import logging
import mimetypes
import re
import shlex
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict

import chess
from flask import Flask, Response, render_template, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from chessexp.errors import ChessexpError, one_line
from chessexp.notation.ratings import MAX_RATING
from chessexp.notation.text import decode
from chessexp.players.base import Player
from chessexp.serving.opinions import MAX_TEMPERATURE
from chessexp.serving.web.games import ASSUMED_RATING, Json, WebGame, number_field, typed_field
from chessexp.serving.web.pasted_games import list_games, read_pasted, read_typed
from chessexp.serving.web.review import MOST_PLIES_AT_ONCE, Reviewer
from chessexp.serving.web.second_opinion import SecondOpinion
from chessexp.serving.web.shared_player import SharedPlayer
from chessexp.serving.web.trees import played_tags, write_pgn

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8064
USUAL_ELO = 1500
MAX_REQUEST_BYTES = 1_000_000
MAX_FILE_BYTES = 10_000_000
_SET_BY_A_GAME = re.compile(r"\s*(elo|rating|temperature)\s*=")
# Chessground draws its pieces from data: images and sets a style attribute on its arrows.
CONTENT_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'"
)


def create_app(player: Player, stockfish: SecondOpinion) -> Flask:
    """Return the application. The player's settings are those of a first game."""
    app = Flask(__name__)
    # Checking the Host header keeps out web pages that point their own name at this machine.
    app.config.update(
        TRUSTED_HOSTS=["localhost", "127.0.0.1"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES
    )
    app.json.sort_keys = False  # type: ignore[attr-defined]  # a PGN's tags keep their order
    shared = SharedPlayer(player)
    reviewer = Reviewer(shared, stockfish)
    page = _page_facts(player)

    @app.get("/")
    def board_page() -> str:
        return render_template("board.html", page=page)

    @app.post("/api/position")
    def position() -> Json:
        return _sent_game().describe()

    @app.post("/api/reply")
    def reply() -> Json:
        game = _sent_game()
        answer: Json = {"move": shared.reply(game).uci()}
        if _sent().get("human_pace"):
            answer["think_seconds"] = shared.think_seconds(game)
        return answer

    @app.post("/api/opinion")
    def opinion() -> Json:
        return shared.opinion(_sent_game())

    @app.post("/api/stockfish")
    def stockfish_choice() -> Json:
        return stockfish.choice(_sent_game().board)

    @app.post("/api/review")
    def review() -> Json:
        count = number_field(_sent(), "count", MOST_PLIES_AT_ONCE, default=MOST_PLIES_AT_ONCE)
        return reviewer.review(_sent_game(), int(count))

    @app.post("/api/typed")
    def typed_move() -> Json:
        return read_typed(_sent_game().board, _sent_text())

    @app.post("/api/games")
    def listed_games() -> Json:
        if request.mimetype == "application/octet-stream":  # a file, in whatever encoding
            request.max_content_length = MAX_FILE_BYTES
            if "\0" in (text := decode(request.get_data())):
                raise ChessexpError("The file is not plain text. Unpack it, or save it as UTF-8.")
            return {"games": list_games(text)}
        request.max_content_length = 2 * MAX_FILE_BYTES  # JSON doubles quotes and line ends
        return {"games": list_games(_sent_text())}

    @app.post("/api/paste")
    def pasted_game() -> Json:
        board, record, tree = read_pasted(_sent_text())
        return {
            "start": board.root().fen(),
            "moves": [move.uci() for move in board.move_stack],
            "turn": chess.COLOR_NAMES[board.turn],
            "record": asdict(record),
            "tree": tree,
        }

    @app.post("/api/pgn")
    def pgn() -> Json:
        request.max_content_length = MAX_FILE_BYTES  # a tree is far longer than its PGN
        game, now = _sent_game(), datetime.datetime.now()
        model = {"": _shown_name(player)} | shared.settings(game)
        tags = game.record.tags if game.record else played_tags(game, model, now.date())
        return {
            "pgn": write_pgn(game, tags, _sent()),
            "filename": f"chessexp-{now:%Y-%m-%d-%H%M%S}.pgn",
        }

    app.register_error_handler(ChessexpError, lambda error: ({"error": one_line(error)}, 400))
    app.register_error_handler(HTTPException, _explain_refusal)
    app.after_request(_add_policies)
    return app


def _page_facts(player: Player) -> Json:
    """Return what the page needs to know of the player, and the limits of its controls."""
    elo, temperature = player.settings.elo, player.settings.temperature
    weakest, strongest = player.elo_range or (USUAL_ELO, USUAL_ELO)
    rating = None if elo else player.describe().get("rating")  # a personal model has its own
    is_set_by_hand = bool(rating or temperature or player.nodes > 1)
    return {
        "name": _shown_name(player),
        "command": shlex.join(["chessexp", "play", player.name]),
        "is_network": player.is_network,
        "has_strengths": player.has_strengths,
        "has_pace": player.has_think_times,
        "settings": {
            "by_strength": player.has_strengths and bool(elo or not is_set_by_hand),
            "elo": elo or min(max(USUAL_ELO, weakest), strongest),
            "rating": rating,
            "temperature": temperature,
        },
        "elo_range": [weakest, strongest],
        "assumed_rating": ASSUMED_RATING,
        "max_temperature": MAX_TEMPERATURE,
        "max_rating": MAX_RATING,
        "max_file_bytes": MAX_FILE_BYTES,
    }


def _shown_name(player: Player) -> str:
    """Return the name without the settings that each game chooses for itself."""
    base, at, settings = player.name.rpartition("@")
    if not (at and player.is_network):
        return player.name
    kept = [each for each in settings.split(",") if not _SET_BY_A_GAME.match(each)]
    return f"{base}@{','.join(kept)}" if kept else base


def _sent() -> Json:
    try:
        sent = request.get_json()
    except RecursionError:
        raise ChessexpError("The request's JSON is nested too deeply. Reload the page.") from None
    if not isinstance(sent, dict):
        raise ChessexpError("The request is not a JSON object. Reload the page.")
    return sent


def _sent_game() -> WebGame:
    return WebGame.from_json(_sent())


def _sent_text() -> str:
    return str(typed_field(_sent(), "text", str, ""))


def _explain_refusal(error: HTTPException) -> tuple[Json, int]:
    message = "The text is too long. Paste one game." if error.code == 413 else error.description
    return {"error": message}, error.code or 500


def _add_policies(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = CONTENT_POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def listen(port: int | None) -> socket.socket:
    """Return a socket on `port`. With None, use the usual port, or any free one if it is busy."""
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((LOOPBACK, 0))
        reason = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise ChessexpError(
            f"Cannot serve on port {port}: {reason}. Choose another --port, or leave it out."
        ) from error


@contextmanager
def board_server(player: Player, listener: socket.socket) -> Iterator[BaseWSGIServer]:
    """Yield a server that is ready for `serve_forever`."""
    player.warm_up()
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # not a line for every request
    mimetypes.add_type("text/javascript", ".js")  # Windows's registry may say text/plain
    with closing(SecondOpinion()) as stockfish:
        app = create_app(player, stockfish)
        port = listener.getsockname()[1]
        with make_server(LOOPBACK, port, app, threaded=True, fd=listener.fileno()) as server:
            yield server


def address(server: BaseWSGIServer) -> str:
    return f"http://{LOOPBACK}:{server.port}/"

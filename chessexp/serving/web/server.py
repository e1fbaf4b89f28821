"""Serving the browser board on loopback."""

import errno
import logging
import mimetypes
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

from werkzeug.serving import BaseWSGIServer, make_server

from chessexp.errors import ChessexpError
from chessexp.players.base import Player
from chessexp.serving.web.app import create_app
from chessexp.serving.web.second_opinion import SecondOpinion

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8064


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

"""`chessexp play`: a board in the browser, to play on and to review games."""

import os
import sys
import threading
import webbrowser
from collections.abc import Sequence

from chessexp.cli.options import CommandParser, integer
from chessexp.cli.serving_options import add_opponent_arguments


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("play", example="chessexp play --elo 1400", json_flag=False)
    add_opponent_arguments(parser)
    parser.add_argument(
        "--port",
        type=integer(0, 65535),
        help="on 127.0.0.1; 0 takes any free one (default: 8064, or any free one if that is busy)",
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    args = parser.parse_args(arguments)

    from chessexp.players.loading import load_player
    from chessexp.serving.web.server import address, board_server, listen

    with (
        listen(args.port) as listener,  # first, so that a busy port is reported at once
        load_player(
            args.player, temperature=args.temperature, rating=args.rating, elo=args.elo
        ) as player,
        board_server(player, listener) as server,
    ):
        print(f"Play {player.name} at {address(server)} (Ctrl-C stops the server)", flush=True)
        if not args.no_browser and _has_desktop():
            # Some browsers' launchers return only when their window closes.
            threading.Thread(target=webbrowser.open, args=[address(server)], daemon=True).start()
        server.serve_forever()


def _has_desktop() -> bool:
    """Over SSH, `webbrowser` would start a text browser, which cannot show the board."""
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return bool(has_screen) and sys.stdout.isatty()

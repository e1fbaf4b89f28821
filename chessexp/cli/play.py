"""`chessexp play`: a board in the browser, to play on and to review games."""

import os
import sys
import threading
import webbrowser
from typing import Annotated

from cyclopts import Parameter

from chessexp.cli.flags import Play, PlayerName, between
from chessexp.players.settings import PlaySettings


def play(
    player: PlayerName = "pretrained",
    /,
    *,
    port: Annotated[int | None, between(0, 65535)] = None,
    no_browser: bool = False,
    # Each game has a seed of its own.
    settings: Annotated[Play, Parameter(parse="^(?!nodes$|seed$)")] = PlaySettings(),
) -> None:
    """Play in the browser.

    example: chessexp play --elo 1400

    :param port: on 127.0.0.1; 0 takes any free one (default: 8064, or any free one if that is busy)
    :param no_browser: only print the address
    """
    from chessexp.players.loading import load_player
    from chessexp.serving.opinions import check_temperature
    from chessexp.serving.web.app import address, board_server, listen

    check_temperature(settings.temperature)
    with (
        listen(port) as listener,  # first, so that a busy port is reported at once
        load_player(player, settings) as opponent,
        board_server(opponent, listener) as server,
    ):
        print(f"Play {opponent.name} at {address(server)} (Ctrl-C stops the server)", flush=True)
        if not no_browser and _has_desktop():
            # Some browsers' launchers return only when their window closes.
            threading.Thread(target=webbrowser.open, args=[address(server)], daemon=True).start()
        server.serve_forever()


def _has_desktop() -> bool:
    """Over SSH, `webbrowser` would start a text browser, which cannot show the board."""
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return bool(has_screen) and sys.stdout.isatty()

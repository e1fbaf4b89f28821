"""`play`, `uci`, `move` and `predict`. The first three also work without torch."""

import math
import os
import sys
import threading
import webbrowser
from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from chessexp.cli.flags import Json, Overwrite, Play, PlayerName, UciPlay, between
from chessexp.errors import ChessexpError
from chessexp.formatting import format_table, print_json
from chessexp.players.settings import PlaySettings


def play_command(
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


def uci_command(
    player: PlayerName = "pretrained",
    /,
    *,
    human_time: bool = False,
    play: UciPlay = PlaySettings(),
) -> None:
    """Run a player as a UCI engine. With --seed -1, it draws a new seed at each start.

    example: chessexp uci pretrained --rating 1800

    :param human_time: take as long over a move as a person would
    """
    from chessexp.serving.opinions import check_temperature
    from chessexp.serving.uci.engine import serve_on_stdio
    from chessexp.serving.uci.options import FRESH_SEED, MAX_SEED, UciOptions

    check_temperature(play.temperature)
    if not FRESH_SEED <= play.seed <= MAX_SEED:
        raise ChessexpError(f"--seed must be from {FRESH_SEED} to {MAX_SEED}, not {play.seed}.")
    serve_on_stdio(UciOptions(player, play, human_time=human_time))


def move_command(
    player: PlayerName,
    /,
    *,
    fen: str = "startpos",
    moves: str = "",
    top: Annotated[int | None, between(1)] = None,
    clock: float | None = None,
    opponent_clock: float | None = None,
    time_control: str | None = None,
    json: Json = False,
    play: Play = PlaySettings(),
) -> None:
    """Ask a player for its move.

    example: chessexp move pretrained --moves "e4 c5"

    :param fen: the position
    :param moves: moves to play from it, in SAN or UCI
    :param top: candidates to list (default: 5; all in JSON)
    :param clock: the mover's seconds left
    :param opponent_clock: the opponent's seconds left
    :param time_control: base and increment in seconds, such as 180+2
    """
    from chessexp.notation.parsing import parse_fen, play_moves
    from chessexp.notation.time_controls import parse_time_control
    from chessexp.players.base import Clocks, playable_moves
    from chessexp.players.loading import load_player

    for flag, seconds in (("--clock", clock), ("--opponent-clock", opponent_clock)):
        if seconds is not None and not 0 <= seconds < math.inf:
            raise ChessexpError(f"{flag} must be 0 or more seconds, not {seconds:g}.")
    control = () if time_control is None else parse_time_control(time_control, playable=False)
    given = Clocks(clock, opponent_clock, *control)
    clocks = None if given == Clocks() else given
    board = play_moves(parse_fen(fen), moves)
    playable_moves(board)  # refuses a finished game before a model is loaded
    with load_player(player, play) as mover:
        policy = mover.policy(board, clocks=clocks) if mover.has_policy else None
        chosen = mover.choose(board, policy, clocks) if policy else mover.move(board, clocks=clocks)
        about = mover.describe()
    candidates = [
        {"move": candidate.uci(), "san": board.san(candidate), "probability": probability}
        for candidate, probability in Counter(policy or {chosen: 1.0}).most_common(top)
    ]
    if json:
        answer = {"move": chosen.uci(), "san": board.san(chosen), "candidates": candidates}
        print_json({**answer, "fen": board.fen(), "player": about})
        return
    print(f"{board.san(chosen)} ({chosen.uci()})")
    if policy:
        rows = [(c["san"], f"{c['probability']:.1%}") for c in candidates[: top or 5]]
        print()
        print(format_table(["candidate", "probability"], rows))


def predict_command(
    player: PlayerName,
    file: str,
    /,
    *,
    output: Path,
    play: Play = PlaySettings(),
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Score every position of a PGN or a table of FENs.

    example: chessexp predict pretrained games.pgn --output moves.parquet

    :param file: PGN in any form, or FENs in a CSV, Parquet, EPD or text file
    :param output: a .parquet or .csv file
    """
    from chessexp.evaluation.predicting import predict_file
    from chessexp.players.loading import load_player

    with load_player(player, play) as opened:
        result = predict_file(opened, file, output, overwrite=overwrite)
    if json:
        print_json(result)
        return
    skipped = f" Skipped {result['skipped']:,} that cannot be read." if result["skipped"] else ""
    print(f"Wrote {result['positions']:,} positions to {output}.{skipped}")

"""`chessexp uci`: a player as an engine for chess programs."""

from chessexp.cli.flags import PlayerName, UciPlay
from chessexp.errors import ChessexpError
from chessexp.players.settings import PlaySettings


def uci(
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

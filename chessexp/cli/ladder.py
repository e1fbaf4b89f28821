"""`chessexp ladder`"""

import logging
from functools import partial
from typing import Annotated

from chessexp.cli.flags import Json, Overwrite, Play, PlayerName, between
from chessexp.cli.measure import Pgn
from chessexp.evaluation.matches.ladder import climb_ladder
from chessexp.evaluation.matches.playing import GAMES, MAX_GAMES
from chessexp.evaluation.measures import input_files
from chessexp.evaluation.measures.match import MatchMeasure
from chessexp.evaluation.pgn_export import games_saver
from chessexp.formatting import print_json
from chessexp.outputs import Outputs
from chessexp.players.loading import load_player
from chessexp.players.settings import PlaySettings

log = logging.getLogger(__name__)


def ladder(
    player: PlayerName,
    /,
    *,
    games: Annotated[int, between(1, MAX_GAMES)] = GAMES,
    first: Annotated[int, between(1, 8)] = 1,
    last: Annotated[int, between(1, 8)] = 8,
    play: Play = PlaySettings(),
    pgn: Pgn = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Climb Lichess's engine levels.

    example: chessexp ladder pretrained --games 40

    :param games: at each level
    :param first: the first level to play
    :param last: the last level to play
    """
    save_games = games_saver(Outputs("ladder", input_files(player), overwrite), pgn)
    announce = partial(log.info, "%s") if json else print
    with load_player(player, play) as climber:
        result = climb_ladder(
            climber,
            games,
            first=first,
            last=last,
            seed=play.seed,
            engine_timeout=play.engine_timeout,
            save_games=save_games,
            on_match=lambda match: announce(MatchMeasure.render(match.to_json())),
        ).to_json()
    if json:
        print_json(result)
        return
    stop = result["stopped_at"]
    print(f"\nStopped at level {stop}." if stop else "\nBeat every level that it played.")
    print(f"Highest level beaten beyond doubt: {result['highest_clearly_beaten'] or 'none'}.")

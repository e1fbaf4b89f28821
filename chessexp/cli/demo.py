"""`chessexp demo`"""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from chessexp.cli.hydra_command import Override
from chessexp.errors import ChessexpError

if TYPE_CHECKING:
    from chessexp.players.base import Player

MATCH_GAMES = 6


def demo(*overrides: Override) -> None:
    """Train a small model on the embedded games, and try it.

    example: chessexp demo model=decoder
    """
    from chessexp import load
    from chessexp.config.compose import compose_config
    from chessexp.evaluation.measures.openings import OpeningsMeasure
    from chessexp.evaluation.openings.ranks import rank_openings
    from chessexp.training.launch import train

    summary = train(compose_config(["experiment=demo", *overrides]))
    run = Path(os.path.relpath(summary["folder"]))
    with load(run) as player:
        show_move_matching(player, summary["data_dirs"][0])
        show_replies(player)
        print("\n== Openings: the rank of each answer among the masters' choices")
        print(OpeningsMeasure.render(rank_openings(player, lines=1).to_json()))
        show_match(player, run / "games" / "demo.pgn")
    suggest_next_steps(run)


def show_move_matching(player: "Player", data_folder: str) -> None:
    from chessexp.evaluation.move_matching import match_moves
    from chessexp.formatting import interval

    result = match_moves(player, data_folder).to_json()
    print(f"\n== Move matching on {result['games']} held-out games, first 10 plies skipped")
    print(f"top-1 {interval(result, 'top1', '.1%')}, top-3 {interval(result, 'top3', '.1%')}")


def show_replies(player: "Player") -> None:
    import chess

    board = chess.Board()
    board.push_san("e4")
    replies = sorted(player.policy(board).items(), key=lambda reply: -reply[1])[:5]
    print("\n== Replies to 1. e4")
    print(", ".join(f"{board.san(move)} {probability:.0%}" for move, probability in replies))


def show_match(player: "Player", pgn: Path) -> None:
    from chessexp import load
    from chessexp.evaluation.matches.playing import play_match
    from chessexp.evaluation.measures.match import MatchMeasure
    from chessexp.evaluation.pgn_export import write_games

    print("\n== A short match")
    try:
        opponent = load("stockfish:1")
    except ChessexpError as error:
        print(f"Playing minimax:1 instead of Lichess's level 1. {error}")
        opponent = load("minimax:1")
    with opponent:
        match = play_match(player, opponent, MATCH_GAMES)
    write_games(pgn, match.pgn_games())
    print(MatchMeasure.render(match.to_json()))
    print(f"  games in {pgn}")


def suggest_next_steps(run: Path) -> None:
    # `make demo` leaves the environment unactivated, so name the command as it was called.
    called = Path(sys.argv[0])
    local = called.name == "chessexp" and called.absolute().is_relative_to(Path.cwd())
    command = shlex.quote(os.path.relpath(called)) if local else "chessexp"
    print("\n== What to try next")
    for purpose, rest in {
        "play the shipped model in your browser": "play pretrained",
        "play the one you just trained": f"play {shlex.quote(str(run))}",
        "train on your own games": "train data.source=games.pgn",
        "see the runs of a study on winner-only data": "sweep winner_only --dry-run",
    }.items():
        print(f"{purpose}:\n  {command} {rest}")

"""Does `elo` mean what it says? Each part prints one JSON line a result.

python benchmarks/strength.py gaps            each elo against the one 400 below
python benchmarks/strength.py people --games FILE   blunders and moves beside people's
python benchmarks/strength.py mates           queen and rook against Stockfish's bare king
python benchmarks/strength.py spread          one match repeated, against its own interval
"""

import argparse
import json
import random
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import Any

import chess
from scipy.stats import chi2

from chessexp.errors import exit_on_error
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.calibration import (
    ANALYST_NODES,
    compare_with_people,
    human_moves,
)
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.matches.playing import Match, play_match
from chessexp.evaluation.statistics import Z
from chessexp.players.loading import load_player
from chessexp.players.material import material_balance

Results = Iterator[dict[str, Any]]


def gaps(args: argparse.Namespace) -> Results:
    for elo in args.elos or (1400, 1800, 2200):
        sides = (load_player(args.player, elo=each, seed=each) for each in (elo, elo - 400))
        match = play_match(next(sides), next(sides), args.count or 200, seed=args.seed)
        yield match.to_json() | {"stalemates_when_ahead": _stalemates_when_ahead(match)}


def _stalemates_when_ahead(match: Match) -> Counter[str]:
    return Counter(
        "opponent" if game.board.turn == game.color else "player"
        for game in match.games
        if game.ending == "stalemate" and material_balance(game.board, game.board.turn) < 0
    )


def people(args: argparse.Namespace) -> Results:
    with Analyst(ANALYST_NODES) as analyst:
        for elo in args.elos or (1000, 1400, 1500, 1800, 2200):
            positions = human_moves(load_games(args.games), elo, args.count or 2000)
            player = load_player(args.player, elo=elo, seed=args.seed)
            yield {"elo": elo} | compare_with_people(player, positions, analyst)


def mates(args: argparse.Namespace) -> Results:
    rng = random.Random(args.seed)
    with load_player("uci:stockfish", engine_seconds=0.01) as defender:
        for elo in args.elos or (1000, 1400, 1800, 2200):
            player = load_player(args.player, elo=elo, seed=args.seed)
            for pieces in ("Q", "R"):
                boards = [_start(pieces, rng) for _ in range(args.count or 20)]
                # A match of one game gives its first player White.
                games = [play_match(player, defender, 1, starts=[b]).games[0] for b in boards]
                moves = statistics.mean(len(game.board.move_stack) / 2 for game in games)
                mated = sum(game.points == 1 for game in games)
                yield {"elo": elo, "with": pieces, "mated": mated, "of": len(games), "moves": moves}


def _start(pieces: str, rng: random.Random) -> chess.Board:
    while True:
        board, men = chess.Board.empty(), f"Kk{pieces}"
        for square, symbol in zip(rng.sample(chess.SQUARES, len(men)), men, strict=True):
            board.set_piece_at(square, chess.Piece.from_symbol(symbol))
        if board.is_valid():
            return board


def spread(args: argparse.Namespace) -> Results:
    """`p` is the chance of so wide a spread, if the intervals are right."""
    player, scores, errors = load_player(args.player), [], []
    for repeat in range(args.repeats):
        with load_player("stockfish:3") as opponent:
            result = play_match(player, opponent, args.count or 100, seed=args.seed + repeat)
        found = result.to_json()
        scores.append(found["score"])
        errors.append((found["score_high"] - found["score_low"]) / (2 * Z))
    seen, stated = statistics.stdev(scores), statistics.fmean(errors)
    freedom = len(scores) - 1
    p = chi2.sf(freedom * (seen / stated) ** 2, freedom)
    yield {"scores": scores, "spread": seen, "stated": stated, "p": p}


def main() -> None:
    parts = {part.__name__: part for part in (gaps, people, mates, spread)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--player", default="pretrained")
    parser.add_argument("--elos", type=int, nargs="+")
    parser.add_argument("--count", type=int, help="of games, positions or starts")
    parser.add_argument("--games", help="Lichess games with ratings, for `people`")
    parser.add_argument("--repeats", type=int, default=5, help="for `spread`")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.part == "people" and args.games is None:
        parser.error("people needs --games")
    for result in parts[args.part](args):
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    with exit_on_error():
        main()

"""Two checks of the model card that no command makes. Each prints one JSON line a row.

python benchmarks/model_card.py ratings FILE     the true ratings against ones 600 away
python benchmarks/model_card.py forecasts FILE   the expected score against the results
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, cast

import chess
import numpy as np

from chessexp.datamodules.loading.game_rows import game_clocks
from chessexp.errors import ChessexpError, exit_on_error
from chessexp.evaluation.calibration import SKIP_PLIES, human_moves
from chessexp.evaluation.game_sources import board_at, load_games, ratings_for
from chessexp.evaluation.statistics import clustered_means
from chessexp.players.loading import load_player
from chessexp.players.network import NetworkPlayer

WHITE_POINTS = {"1-0": 1.0, "1/2-1/2": 0.5, "0-1": 0.0}
LEAST = 1e-4  # a forced mate leaves no chance, but its winner may still lose on time
FORECASTS_PER_GAME = 4  # the same in each, so that long games do not outweigh the others
Rows = Iterator[dict[str, Any]]


def ratings(player: NetworkPlayer, args: argparse.Namespace) -> Rows:
    """Compare log losses. The opponent is taken to be of the same rating."""
    games = list(load_games(args.games))
    for rating in range(900, 2600, 200):
        positions = human_moves(games, rating, args.positions)
        boards, losses = [position.board for position in positions], []
        for told in (rating, rating - 600, rating + 600):
            policies = player.policies(boards, [(told, told)] * len(boards))
            losses.append([p[each.move] for p, each in zip(policies, positions, strict=True)])
        true, lower, higher = -np.log(losses)
        columns = {"true": true, "600 lower adds": lower - true, "600 higher adds": higher - true}
        yield {"rating": rating} | _means([p.game_id for p in positions], columns)


def forecasts(player: NetworkPlayer, args: argparse.Namespace) -> Rows:
    tenths, losses = defaultdict(list), []
    for game in load_games(args.games):
        plies = range(SKIP_PLIES, len(game.moves))
        if game.result not in WHITE_POINTS or len(plies) < FORECASTS_PER_GAME:
            continue
        chosen = random.Random(game.game_id).sample(plies, FORECASTS_PER_GAME)
        boards, clocks = [board_at(game, ply) for ply in chosen], game_clocks(game)
        told = [ratings_for(game, board.turn) for board in boards]
        asked = boards, told, [clocks[ply] for ply in chosen]
        answers = player.outcomes(*asked) or [], player.head_outcomes(*asked) or []
        for board, chances, by_head in zip(boards, *answers, strict=True):
            _, draw, win = chances
            white, expected = WHITE_POINTS[game.result], win + draw / 2
            points = white if board.turn == chess.WHITE else 1 - white
            loss, head_loss = -np.log(np.maximum([chances, by_head], LEAST)[:, int(2 * points)])
            losses.append((game.game_id, loss, head_loss - loss))
            row = game.game_id, expected, points, draw, points == 0.5
            tenths[min(int(10 * expected), 9)].append(row)
    if not losses:
        least = SKIP_PLIES + FORECASTS_PER_GAME
        raise ChessexpError(
            f"No game in {args.games} has a result and {least} plies. Give finished games."
        )
    for tenth, rows in sorted(tenths.items()):
        game_ids, *values = zip(*rows, strict=True)
        names = ("expected", "scored", "expected_draws", "drawn")
        yield {"tenth": tenth} | _means(game_ids, dict(zip(names, values, strict=True)))
    game_ids, loss, added = zip(*losses, strict=True)
    yield _means(game_ids, {"log_loss": loss, "the head alone adds": added})


def _means(game_ids: Any, columns: dict[str, Any]) -> dict[str, Any]:
    _, game = np.unique(np.array(game_ids, np.uint64), return_inverse=True)
    sums = np.stack([np.bincount(game, np.array(v, float)) for v in columns.values()], 1)
    means = zip(columns, clustered_means(sums, np.bincount(game)), strict=True)
    rounded = {name: np.array(mean, float).round(4).tolist() for name, mean in means}
    return {"positions": len(game)} | rounded


def main() -> None:
    parts = {part.__name__: part for part in (ratings, forecasts)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("games", metavar="FILE")
    parser.add_argument("--player", default="pretrained")
    parser.add_argument("--positions", type=int, default=3000, help="at most, for each rating")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    player = cast(NetworkPlayer, load_player(args.player, device=args.device))
    for row in parts[args.part](player, args):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    with exit_on_error():
        main()

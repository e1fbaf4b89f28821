"""Made-up games, and their rows worked out with python-chess alone."""

import random
from collections import Counter
from types import SimpleNamespace

import chess
import chess.pgn
import pyarrow.parquet as pq
from omegaconf import OmegaConf

from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.notation.moves import HISTORY, NO_MOVE, encode_move
from chessexp.notation.tokens import encode_board
from tests.support import ROOT

VALUES = {chess.PAWN: 1, chess.KNIGHT: 3, chess.BISHOP: 3, chess.ROOK: 5, chess.QUEEN: 9}
PLAYERS = ["Müller, K", "alice", "Bob", "?"]
CONTROLS = ["60+0", "120+1", "180+2", "300+0", "600+5", "-"]
BLACK_STARTS = "r1bqkb1r/pppp1ppp/2n2n2/4p2Q/2B1P3/8/PPPP1PPP/RNB1K1NR b KQkq - 0 1"


def make_games(count, seed=0, clocks=True):
    """Return short random games that often capture, so that material is seldom level."""
    rng = random.Random(seed)
    games = []
    for number in range(count):
        board = chess.Board(BLACK_STARTS) if number % 25 == 0 else chess.Board()
        for _ in range(rng.randrange(12, 30)):
            moves = list(board.generate_legal_captures()) or list(board.legal_moves)
            board.push(rng.choice(moves))
            if board.is_game_over():
                board.pop()
        game = chess.pgn.Game.from_board(board)
        game.headers["Result"] = rng.choice(["1-0", "1-0", "0-1", "1/2-1/2"])
        game.headers["TimeControl"] = rng.choice(CONTROLS)
        for side in ("White", "Black"):
            game.headers[side] = rng.choice(PLAYERS)
            game.headers[f"{side}Elo"] = str(rng.randrange(1000, 2800)) if number % 9 else "?"
        if clocks and game.headers["TimeControl"] != "-":
            for node in game.mainline():
                node.set_clock(rng.randrange(1, 60))
        games.append(game)
    return games


def data_settings(**changes):
    settings = OmegaConf.to_container(OmegaConf.load(ROOT / "conf/data/default.yaml"))
    del settings["defaults"]
    return settings | {"filter": {}, "batch_size": 64, "shuffle_window": 2000} | changes


def prepare_games(games, folder):
    source = folder.with_suffix(".pgn")
    source.write_text("\n\n".join(map(str, games)) + "\n", encoding="utf-8")
    return ensure_prepared(data_settings(source=str(source), dir=str(folder), min_elo=0))[0]


def expected_rows(game):
    board, tags = game.board(), game.headers
    base, _, increment = tags["TimeControl"].partition("+")
    clocks = dict.fromkeys(chess.COLORS)
    for ply, node in enumerate(game.mainline()):
        mover, other = ("White", "Black") if board.turn else ("Black", "White")
        white_outcome = {"1-0": 1, "1/2-1/2": 0, "0-1": -1}[tags["Result"]]
        history = [encode_move(move) for move in reversed(board.move_stack)]
        yield SimpleNamespace(
            game=game,
            ply=ply,
            tokens=encode_board(board),
            last_moves=tuple((history + [NO_MOVE] * HISTORY)[:HISTORY]),
            ratings=tuple(int(tags[f"{side}Elo"].replace("?", "0")) for side in (mover, other)),
            move=encode_move(node.move),
            outcome=white_outcome if board.turn else -white_outcome,
            player=tags[mover],
            control=(int(base), int(increment)) if increment else None,
            clock=clocks[board.turn] if ply >= 2 else None,
            material=sum(
                value
                * (len(board.pieces(kind, board.turn)) - len(board.pieces(kind, not board.turn)))
                for kind, value in VALUES.items()
            ),
            legal_moves={encode_move(move) for move in board.legal_moves},
        )
        clocks[board.turn] = node.clock()
        board.push(node.move)


def stored_games(folder, split):
    """Return the split's games as tuples of move indices, read with Arrow alone."""
    games = {}
    for path in read_manifest(folder).shard_paths(split):
        for row in pq.read_table(path, columns=["game_id", "move"]).to_pylist():
            games.setdefault(row["game_id"], []).append(row["move"])
    return {tuple(moves) for moves in games.values()}


def count_expected(rows):
    return Counter((r.tokens, r.last_moves, r.ratings, r.move, r.outcome + 1) for r in rows)


def listed(batches):
    """Return the batches' rows in order, in the form that `count_expected` counts."""
    return [
        (bytes(tokens), tuple(last_moves), tuple(ratings), move, outcome)
        for batch in batches
        for tokens, last_moves, ratings, move, outcome in zip(
            *(field.tolist() for field in (*batch.positions[:3], *batch.targets[:2])), strict=True
        )
    ]

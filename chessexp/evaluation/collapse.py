"""What a player throws away when ahead, level or behind, beside the human who was there."""

import random
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import chess
import numpy as np
from tqdm import tqdm

from chessexp.datamodules.loading.game_rows import game_clocks
from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.accuracy import move_cost
from chessexp.evaluation.analysis.analyst import Analyst, capped_centipawns
from chessexp.evaluation.game_sources import (
    GameSource,
    UnseenGames,
    board_at,
    games_to_avoid,
    load_games,
    ratings_for,
)
from chessexp.evaluation.statistics import clustered_means
from chessexp.notation.games import Game
from chessexp.players.base import Player

SCREENING_NODES = 500
STANDINGS = {"ahead": (200, 1000), "level": (-100, 100), "behind": (-1000, -200)}  # centipawns
# Twice Lichess's cap, so that even at -1000 a hung queen costs what it is worth.
CENTIPAWN_CAP = 2000
SKIP_PLIES = 10
MAX_GAMES = 1000  # that the positions are drawn from
PER_STANDING = 100
CANDIDATES_PER_POSITION = 50  # the search for a rare standing gives up after this many
UNITS = ("centipawns", "material")


class Probe(NamedTuple):
    """A position of the fixed set."""

    game: Game
    ply: int
    standing: str


@dataclass(frozen=True)
class Collapse:
    player: dict[str, Any]
    analyst: dict[str, Any]
    positions: list[dict[str, Any]]  # the same positions in the same order for every player
    skipped: dict[str, int]

    def per_game(self, standing: str) -> list[dict[str, Any]]:
        """Return each game's number of `positions` of that standing, and its sums of losses."""
        games = defaultdict(list)
        for row in self.positions:
            if row["standing"] == standing:
                games[row["game_id"]].append(row)
        names = [f"{who}_{unit}" for who in ("player", "human") for unit in UNITS]
        return [
            {"game_id": game_id, "positions": len(rows)}
            | {name: sum(row[name] for row in rows) for name in names}
            for game_id, rows in games.items()
        ]

    def to_json(self) -> dict[str, Any]:
        standings = {standing: self._summary(standing) for standing in STANDINGS}
        about = {"player": self.player, "analyst": self.analyst, "positions": len(self.positions)}
        return about | standings | {"skipped": self.skipped}

    def _summary(self, standing: str) -> dict[str, Any]:
        games = self.per_game(standing)
        counts = [game["positions"] for game in games]
        summary: dict[str, Any] = {"games": len(games), "positions": sum(counts)}
        for unit in UNITS:
            player, human = (
                np.array([game[f"{who}_{unit}"] for game in games]) for who in ("player", "human")
            )
            estimates = clustered_means(np.stack([player, human, player - human], 1), counts)
            for who, estimate in zip(("player", "human", "excess"), estimates, strict=True):
                possible = estimate if who == "excess" else estimate.within(0, None)
                summary |= possible.fields(f"{who}_{unit}")
        return summary


def choose_probes(
    games: GameSource,
    analyst: Analyst,
    *,
    per_standing: int = PER_STANDING,
    seed: int = 0,
    max_games: int | None = MAX_GAMES,
    split: str = "test",
) -> list[Probe]:
    """Draw up to `per_standing` positions for each standing. No player has a say in them."""
    candidates = [
        (game, ply)
        for game in load_games(games, max_games=max_games, split=split)
        for ply in range(SKIP_PLIES, len(game.moves))
    ]
    limit = min(len(candidates), CANDIDATES_PER_POSITION * per_standing)
    wanted = dict.fromkeys(STANDINGS, per_standing)
    probes = []
    total = sum(wanted.values())
    with tqdm(total=total, desc="choosing positions", disable=None, leave=False) as bar:
        for game, ply in random.Random(seed).sample(candidates, limit):
            board = board_at(game, ply)
            # Most positions are level, so a short search rules them out once there are enough.
            if board.legal_moves.count() < 2 or not wanted.get(
                _standing(board, analyst, SCREENING_NODES)
            ):
                continue
            if wanted.get(standing := _standing(board, analyst, analyst.nodes)):
                wanted[standing] -= 1
                probes.append(Probe(game, ply, standing))
                bar.update()
            if len(probes) == total:
                break
    if not probes:
        raise ChessexpError(
            f"The games have no position to judge after their first {SKIP_PLIES} plies. "
            "Give more or longer games."
        )
    return probes


def _standing(board: chess.Board, analyst: Analyst, nodes: int) -> str:
    score = capped_centipawns(analyst.judge(board, nodes).score.relative, CENTIPAWN_CAP)
    return next((name for name, (low, high) in STANDINGS.items() if low <= score <= high), "other")


def measure_collapse(
    player: Player,
    probes: list[Probe],
    analyst: Analyst,
    *,
    include_trained: bool = False,
    new_games: bool = False,
) -> Collapse:
    """Ask the player for its move in each of `choose_probes`' positions, and price it.

    Positions of games that it trained on are left out, as by `match_moves`.
    """
    trained = games_to_avoid(player, include_trained=include_trained, new_games=new_games)
    games = UnseenGames({probe.game.game_id: probe.game for probe in probes}.values(), trained)
    unseen = {game.game_id for game in games}
    probes = [probe for probe in probes if probe.game.game_id in unseen]
    boards = [board_at(probe.game, probe.ply) for probe in probes]
    ratings = [ratings_for(p.game, board.turn) for p, board in zip(probes, boards, strict=True)]
    clocks = [game_clocks(probe.game)[probe.ply] for probe in probes]
    moves = player.moves(boards, ratings, clocks=clocks)
    answered = list(zip(probes, boards, moves, strict=True))
    rows = []
    for probe, board, move in tqdm(answered, "judging moves", disable=None, leave=False):
        row = {"game_id": probe.game.game_id, "ply": probe.ply, "standing": probe.standing}
        for who, played in (("player", move), ("human", probe.game.moves[probe.ply])):
            cost = move_cost(board, played, analyst, same_depth=True)
            row[f"{who}_move"] = played.uci()
            row[f"{who}_centipawns"] = cost.centipawns_lost(CENTIPAWN_CAP)
            row[f"{who}_material"] = cost.material_given_away()
        rows.append(row)
    return Collapse(player.describe(), analyst.describe(), rows, dict(games.skipped))

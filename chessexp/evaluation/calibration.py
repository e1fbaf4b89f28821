"""`calibrate`: playing a model's levels against each other, and fitting an Elo scale to that."""

import filecmp
import logging
import math
import random
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import chess
import numpy as np
from scipy.optimize import brentq

from chessexp.caching import cached, digest
from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.accuracy import move_cost
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.game_sources import GameSource, board_at, load_games, ratings_for
from chessexp.evaluation.matches.levels import Entrant, LevelMatches, level_name
from chessexp.evaluation.statistics import clustered_means
from chessexp.files import json_text
from chessexp.notation.games import Game
from chessexp.outputs import Outputs, Place, has_keys
from chessexp.players.backends import model_file, model_files, weights_digest
from chessexp.players.base import Player
from chessexp.players.built_in import is_users_own, weights_of
from chessexp.players.loading import PRETRAINED
from chessexp.players.network import NetworkPlayer
from chessexp.players.network_files import open_network
from chessexp.players.settings import ELO_RANGE, PlaySettings
from chessexp.players.strength import (
    FORMAT_VERSION,
    Level,
    digest_of,
    elo_limits,
    level_for,
    read_rungs,
    table_path,
)

log = logging.getLogger(__name__)

ANCHOR = 1500
LEVELS = (  # at the weak end the rating falls first, since a high temperature is not human
    Level(800, 1.7, 1),
    Level(800, 1.3, 1),
    Level(900, 1.05, 1),
    Level(1200, 0.95, 1),
    Level(1500, 0.8, 1),
    Level(1800, 0.65, 1),
    Level(2100, 0.45, 1),
    Level(2400, 0.15, 1),
    Level(2400, 0.1, 8),
    Level(2400, 0.1, 20),
    Level(2400, 0.1, 56),
    Level(2400, 0.1, 160),
)
# A level plays those this far below it. A wide step is then measured, not summed from narrow ones.
DISTANCES = (3, 2)
ELO_PER_LOGIT = 400 / math.log(10)

# For comparing a level's blunders with those of people in the same positions.
RATING_MARGIN = 100  # people count as of a rating within this much of it
SKIP_PLIES = 10
POSITIONS_PER_GAME = 8  # those of one game are correlated
ANALYST_NODES = 5000


class Score(NamedTuple):
    player: int
    opponent: int
    points: float  # the player's
    games: int


class HumanMove(NamedTuple):
    game_id: int
    board: chess.Board
    move: chess.Move


def calibrate(
    spec: str,
    output: Place | None = None,
    *,
    games: int = 200,
    human_games: GameSource | None = None,
    positions: int = 4000,
    device: str = "cpu",
    parallel: int = 1,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the model's table of strengths, and return it with the `player` that now has it.

    With `output`, and for a model that is not the user's own file, a copy is calibrated.
    """
    model = weights_of(spec, allow_graph=True)
    outputs = Outputs("calibrate", [human_games, *model_files(model).values()], overwrite)
    people = None
    if human_games is not None:
        people = human_moves(load_games(human_games, split="train"), ANCHOR, positions)
    player = open_network(model, spec, PlaySettings(device=device), prefer_graph=True)
    opened, weights = model, digest_of(model, player.backend)
    if output is not None or not is_users_own(spec):
        folder = Path(output or Path("outputs", "calibrated", weights[:8])).expanduser()
        _copy(model, folder, outputs)
        model = folder

    path = table_path(model_file(model))
    recognised = has_keys(path, "format_version", "weights_sha256", "rungs")
    outputs.check(path, recognised=recognised)
    matches = LevelMatches(path.with_suffix(".work"), games, device, parallel)
    levels = [level for level in LEVELS if player.can_search or level.nodes == 1]
    calibration = Calibration([Entrant(opened, weights, level) for level in levels], matches)
    table = calibration.by_blunders(player, people) if people else calibration.by_reference()
    outputs.write_text(path, json_text(table), recognised=recognised)
    low, high = elo_limits(read_rungs(path, weights))
    return table | {
        "player": str(model),
        "table": str(path),
        "lowest_elo": low,
        "highest_elo": high,
    }


def _copy(model: Path, folder: Path, outputs: Outputs) -> None:
    """Copy the weights and the graph, whichever exist. Another model stays, unless overwriting."""
    sources = {folder / name: source for name, source in model_files(model).items()}
    if not model.is_dir() and model not in sources.values():
        raise ChessexpError(f"{model} is no model file. Run `chessexp export` on it first.")
    needed = []
    for copy, source in sources.items():
        if copy.exists() and source.exists() and filecmp.cmp(copy, source, shallow=False):
            continue
        if copy.exists() and not (source.exists() and outputs.overwrite):
            remedy = ", or add --overwrite" if source.exists() else ""
            raise ChessexpError(
                f"{folder} holds another model. Give --output a new folder{remedy}."
            )
        if source.exists():
            outputs.check(copy)
            needed.append(copy)
    for copy in needed:
        with outputs.writing(copy) as written:
            shutil.copyfile(sources[copy], written)


class Calibration:
    """Climbs a model's levels until one reaches the top of `ELO_RANGE`."""

    def __init__(self, entrants: Sequence[Entrant], matches: LevelMatches) -> None:
        self.entrants, self.matches = entrants, matches
        self.without_search = [entrant for entrant in entrants if entrant.level.nodes == 1]

    def by_blunders(self, player: NetworkPlayer, positions: Sequence[HumanMove]) -> dict[str, Any]:
        """Return the table, with `ANCHOR` where the model blunders as often as these people."""
        named = digest(str([(p.game_id, p.board.ply()) for p in positions]).encode())
        with Analyst(ANALYST_NODES, cache=self.matches.work) as analyst:
            about = analyst.describe()

            def compare(level: Level) -> dict[str, Any]:
                log.info(f"Counting the blunders of {level_name(level)}.")
                return compare_with_people(player.at_level(level), positions, analyst)

            key = [self.matches.code, named, about]
            found = [
                cached(self.matches.work, [*key, weights, level], partial(compare, level))
                for _, weights, level in self.without_search
            ]
        rates, human = [each["blunders"] for each in found], found[0]["human_blunders"]

        def anchor(elos: Sequence[float]) -> float:
            nearest = sorted(range(len(rates)), key=lambda index: abs(rates[index] - human))[:3]
            at = elo_at_rate([elos[i] for i in nearest], [rates[i] for i in nearest], human)
            if at is None:
                raise ChessexpError(
                    f"In {len(positions)} positions this model's blunders do not fall as it gets "
                    "stronger. Give more --positions, or leave out --human-games."
                )
            return at

        counts = {"positions": len(positions), "human_blunders": human, "blunders": rates}
        return self._climb(anchor) | {"anchor": {"by": "blunders", **about, **counts}}

    def by_reference(self) -> dict[str, Any]:
        """Return the table on the scale of `pretrained`, by matches against that."""
        shipped = weights_of(PRETRAINED)
        weights, last = weights_digest(shipped), len(self.without_search) - 1
        rungs = read_rungs(table_path(shipped), weights)
        meetings = list(product(sorted({last // 2, last}), (ELO_RANGE[0], ANCHOR)))
        rivals = {elo: Entrant(shipped, weights, level_for(rungs, elo)) for _, elo in meetings}
        results = self.matches.play([(self.entrants[i], rivals[elo]) for i, elo in meetings])

        def anchor(elos: Sequence[float]) -> float:
            return ANCHOR + surplus([elos[index] - elo for index, elo in meetings], results)

        rows = [(*meeting, *result) for meeting, result in zip(meetings, results, strict=True)]
        return self._climb(anchor) | {"anchor": {"by": PRETRAINED, "matches": rows}}

    def scores(self, indices: Iterable[int]) -> list[Score]:
        """Play these levels against those below them. The lowest stands in for any beneath it."""
        pairs = sorted({(i, max(i - far, 0)) for i in indices if i for far in DISTANCES})
        results = self.matches.play([(self.entrants[a], self.entrants[b]) for a, b in pairs])
        return [Score(*pair, *result) for pair, result in zip(pairs, results, strict=True)]

    def _climb(self, anchor: Callable[[Sequence[float]], float]) -> dict[str, Any]:
        scores = self.scores(range(len(self.without_search)))
        while True:
            relative = fit_elos(scores)
            elos = [elo + ANCHOR - anchor(relative) for elo in relative]
            if elos[-1] >= ELO_RANGE[1] or len(elos) == len(self.entrants):
                break
            scores += self.scores([len(elos)])
        if len(kept := rising(elos)) < 2:
            raise ChessexpError(
                "This model plays no better at one setting than at another, so it has no scale. "
                "Train it for longer, or play more --games."
            )
        return {
            "format_version": FORMAT_VERSION,
            "weights_sha256": self.entrants[0].weights,
            "rungs": [{"elo": round(elos[i]), **self.entrants[i].level._asdict()} for i in kept],
            "matches": [score._asdict() for score in scores],
        }


def fit_elos(scores: Sequence[Score]) -> list[float]:
    """Return the likeliest rating of each player, the first being 0 (Bradley-Terry).

    Half a drawn game is added to each match, so that a clean sweep is a finite gap.

    >>> [round(elo) for elo in fit_elos([Score(1, 0, 760, 1000), Score(2, 1, 500, 1000)])]
    [0, 200, 200]
    """
    players, opponents, points, games = (np.array(column) for column in zip(*scores, strict=True))
    identity = np.eye(max(players.max(), opponents.max()) + 1)
    design = (identity[players] - identity[opponents])[:, 1:]
    points, games = points + 0.25, games + 0.5
    logits = np.zeros(design.shape[1])
    for _ in range(100):  # Newton's method, in steps of at most one logit
        expected = 1 / (1 + np.exp(-design @ logits))
        curvature = design.T @ (design * (games * expected * (1 - expected))[:, None])
        step = np.linalg.solve(curvature, design.T @ (points - games * expected))
        logits += step / max(np.abs(step).max(), 1)
    return [0.0, *(ELO_PER_LOGIT * logits).tolist()]


def surplus(gaps: Sequence[float], results: Sequence[tuple[float, int]]) -> float:
    """Return what to subtract from all `gaps` for the expected points to equal those scored.

    >>> round(surplus([300], [(760, 1000)]))
    100
    """
    points, games = np.array(results, float).T

    def excess(shift: float) -> float:
        expected = 1 / (1 + np.exp((shift - np.array(gaps)) / ELO_PER_LOGIT))
        return float(np.sum((games + 0.5) * expected - points - 0.25))

    return float(brentq(excess, min(gaps) - 4000, max(gaps) + 4000))


def rising(elos: Sequence[float], least_gain: float = 20) -> list[int]:
    """Return the levels that are stronger than every cheaper one.

    >>> rising([0, 200, 150, 205, 400])
    [0, 1, 4]
    """
    kept = [0]
    for index, elo in enumerate(elos):
        if elo >= elos[kept[-1]] + least_gain:
            kept.append(index)
    return kept


def elo_at_rate(elos: Sequence[float], rates: Sequence[float], wanted: float) -> float | None:
    """Return where a rate that falls with strength passes `wanted`; None if it does not fall.

    A line through the logarithms evens out the noise of each level's own rate.

    >>> round(elo_at_rate([0, 200, 400], [0.16, 0.08, 0.04], 0.08))
    200
    """
    if wanted <= 0 or min(rates) <= 0 or len(set(elos)) < 2:
        return None
    slope, start = np.polyfit(elos, np.log(rates), 1)
    return float((math.log(wanted) - start) / slope) if slope < 0 else None


def human_moves(games: Iterable[Game], rating: int, count: int) -> list[HumanMove]:
    """Return up to `count` unforced moves by people of about that rating, from the first games."""
    found: list[HumanMove] = []
    for game in games:
        elos = [elo or 0 for elo in ratings_for(game, game.start.turn)]  # the first mover's first
        later = range(SKIP_PLIES, len(game.moves))
        plies = [ply for ply in later if abs(elos[ply % 2] - rating) <= RATING_MARGIN]
        for ply in random.Random(game.game_id).sample(plies, min(len(plies), POSITIONS_PER_GAME)):
            if (board := board_at(game, ply)).legal_moves.count() > 1:
                found.append(HumanMove(game.game_id, board, game.moves[ply]))
        if len(found) >= count:
            break
    if not found:
        raise ChessexpError(
            f"Nobody in these games is rated {rating - RATING_MARGIN} to {rating + RATING_MARGIN}. "
            "Give Lichess games with Elo tags."
        )
    return found[:count]


def compare_with_people(
    player: Player, positions: Sequence[HumanMove], analyst: Analyst
) -> dict[str, Any]:
    """Return how often the player and the people blunder, and how often it plays their move."""
    moves = player.moves([position.board for position in positions])
    by_game = defaultdict(list)
    for (game_id, board, human), move in zip(positions, moves, strict=True):
        blunders = (
            move_cost(board, each, analyst).judgement() == "blunder" for each in (move, human)
        )
        by_game[game_id].append([*blunders, move == human])
    sums = [[sum(column) for column in zip(*rows, strict=True)] for rows in by_game.values()]
    estimates = clustered_means(sums, [len(rows) for rows in by_game.values()])
    result: dict[str, Any] = {"positions": len(positions)}
    for name, estimate in zip(("blunders", "human_blunders", "matched"), estimates, strict=True):
        result |= estimate.fields(name)
    return result

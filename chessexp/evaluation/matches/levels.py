"""Matches between levels of networks, in rounds that are cached and that processes share."""

import logging
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing
from functools import lru_cache
from itertools import islice
from multiprocessing import get_context, parent_process
from pathlib import Path
from typing import Any, NamedTuple

from chessexp.caching import cache_file, cached, digest, read_cached
from chessexp.code_digests import code_digests
from chessexp.errors import ChessexpError
from chessexp.evaluation.matches.playing import play_match
from chessexp.players.choosing import draw_move
from chessexp.players.endings import exact_score
from chessexp.players.network import NetworkPlayer
from chessexp.players.network_files import open_network
from chessexp.players.search import Node, Tree
from chessexp.players.settings import PlaySettings
from chessexp.players.strength import Level
from chessexp.threads import allowed_cores

log = logging.getLogger(__name__)

SEARCHING_SHARE = 0.5  # of the games, in a match with a search, which is far slower
ROUNDS = 2  # of a match. A round's games share each pass of the network, so few are fastest
PLAYING_CODE = (NetworkPlayer, draw_move, Tree, Node, exact_score, play_match)


class Entrant(NamedTuple):
    model: Path
    weights: str  # their digest
    level: Level


class _Round(NamedTuple):
    player: Entrant
    opponent: Entrant
    start: int  # the number of its first game
    games: int
    key: list[Any]  # in the cache
    work: Path
    device: str


def level_name(level: Level) -> str:
    return ",".join(f"{key}={value}" for key, value in level._asdict().items())


class LevelMatches:
    """No result depends on `parallel`, and a round that is cached in `work` is not played again."""

    def __init__(self, work: Path, games: int, device: str = "cpu", parallel: int = 1) -> None:
        self.work, self.games, self.device, self.parallel = work, games, device, parallel
        self.code = code_digests(PLAYING_CODE)

    def play(self, pairs: Sequence[tuple[Entrant, Entrant]]) -> list[tuple[float, int]]:
        """Return the first entrant's points in each match, and its number of games."""
        matches = [self._rounds(*pair) for pair in pairs]
        results = []
        with closing(self._points([each for rounds in matches for each in rounds])) as points:
            for (player, opponent), rounds in zip(pairs, matches, strict=True):
                scored, games = sum(islice(points, len(rounds))), sum(r.games for r in rounds)
                names = level_name(player.level), level_name(opponent.level)
                log.info(f"{names[0]} scored {scored:g} of {games} against {names[1]}.")
                results.append((scored, games))
        return results

    def _rounds(self, player: Entrant, opponent: Entrant) -> list[_Round]:
        share = 1 if player.level.nodes == opponent.level.nodes == 1 else SEARCHING_SHARE
        openings = max(round(share * self.games / 2), 1)  # each is played with both colours
        games, size = 2 * openings, 2 * -(-openings // ROUNDS)
        key = [self.code, player[1:], opponent[1:]]
        spans = [(start, min(size, games - start)) for start in range(0, games, size)]
        return [
            _Round(player, opponent, *span, [*key, span], self.work, self.device) for span in spans
        ]

    def _points(self, rounds: list[_Round]) -> Generator[float, None, None]:
        missing = sum(read_cached(cache_file(each.work, each.key)) is None for each in rounds)
        if (processes := min(self.parallel, missing)) < 2:
            yield from map(_play_round, rounds)
            return
        threads = max(allowed_cores() // processes, 1)
        pool = ProcessPoolExecutor(processes, get_context("spawn"), _start_worker, (threads,))
        try:
            _hold_interrupts(True)  # inherited, so that no worker is interrupted as it imports
            try:
                points = pool.map(_play_round, rounds)
            finally:
                _hold_interrupts(False)
            yield from points
        except BrokenExecutor:
            raise ChessexpError(
                "A process that played matches was killed, usually for lack of memory. "
                "Lower --parallel: finished rounds are kept."
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def _hold_interrupts(held: bool) -> None:
    if hasattr(signal, "pthread_sigmask"):  # not on Windows
        signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, [signal.SIGINT])


def _start_worker(threads: int) -> None:
    """A worker ends silently with Ctrl-C, and does not outlive its parent."""
    os.environ["OMP_NUM_THREADS"], os.environ["TQDM_DISABLE"] = str(threads), "1"
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _hold_interrupts(False)
    parent: Any = parent_process()
    threading.Thread(target=lambda: (parent.join(), os._exit(1)), daemon=True).start()


def _play_round(each: _Round) -> float:
    def play() -> float:
        # Each round of each match has openings and a seed of its own.
        seed = int(digest(str([each.player.level, each.opponent.level, each.start]).encode()), 16)
        player, opponent = (
            _opened(entrant.model, entrant.weights, each.device).at_level(entrant.level, seed + i)
            for i, entrant in enumerate((each.player, each.opponent))
        )
        match = play_match(player, opponent, each.games, seed=seed)
        return sum(game.points for game in match.games)

    points: float = cached(each.work, each.key, play)
    return points


@lru_cache(2)
def _opened(model: Path, weights: str, device: str) -> NetworkPlayer:
    """`weights` tells a file from one that had its name earlier."""
    return open_network(model, str(model), PlaySettings(device=device), prefer_graph=True)

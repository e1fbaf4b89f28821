"""Lichess's opening explorer as a book."""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import chess
import requests

from chessexp.caching import cache_file, read_cached, user_cache, write_cached
from chessexp.errors import ChessexpError, one_line
from chessexp.locks import locked

log = logging.getLogger(__name__)

EXPLORER_URL = "https://explorer.lichess.org"
TOKEN_VARIABLE = "LICHESS_TOKEN"
DATABASES = ("lichess", "masters")
RATINGS = (0, 1000, 1200, 1400, 1600, 1800, 2000, 2200, 2500)
SPEEDS = ("ultraBullet", "bullet", "blitz", "rapid", "classical", "correspondence")
PAUSE_SECONDS = 2.5  # it allows 25 requests a minute
ATTEMPTS = 3
BACK_OFF_SECONDS = 60  # Lichess's rule after a 429
_TOKEN_ADVICE = (
    f"Create one with no scope at lichess.org/account/oauth/token and set {TOKEN_VARIABLE}"
)


class ExplorerBook:
    """Asks one position at a time, `pause` seconds apart, and keeps every answer on disk.

    `ratings` and `speeds` choose among the `lichess` database's games.
    """

    def __init__(
        self,
        database: str = "lichess",
        *,
        ratings: Sequence[int] = (2000, 2200, 2500),
        speeds: Sequence[str] = ("blitz", "rapid", "classical"),
        url: str = EXPLORER_URL,
        cache: Path | None = None,
        pause: float = PAUSE_SECONDS,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        for given, allowed in (([database], DATABASES), (ratings, RATINGS), (speeds, SPEEDS)):
            if not given or not set(given) <= set(allowed):
                choices = ", ".join(map(str, allowed))
                raise ChessexpError(f"The explorer has no {list(given)}. Choose among {choices}.")
        self.name = f"{database} explorer"
        self._url = f"{url.rstrip('/')}/{database}"
        # The default of 12 moves would make the 13th most popular look like leaving the book.
        self._query = {"moves": "256", "topGames": "0"}
        if database == "lichess":
            self._query |= {
                "variant": "standard",
                "recentGames": "0",
                "ratings": ",".join(map(str, sorted(ratings))),
                "speeds": ",".join(sorted(speeds, key=SPEEDS.index)),
            }
        self._cache = cache or user_cache("explorer")
        self._pause, self._sleep = pause, sleep
        self._answers: dict[str, dict[chess.Move, int]] = {}

    def moves(self, board: chess.Board) -> dict[chess.Move, int]:
        fen = f"{board.epd()} 0 1"  # without counters, transpositions share an answer
        if fen not in self._answers:
            path = cache_file(self._cache, self._url, self._query, fen)
            if (counts := _counts(board, read_cached(path))) is None:
                counts = self._fetch(board, fen, path)
            self._answers[fen] = counts
        return self._answers[fen]

    def _fetch(self, board: chess.Board, fen: str, path: Path) -> dict[chess.Move, int]:
        """The limit is per user, so all the jobs that share the cache take turns."""
        lock = self._cache.with_name(f"{self._cache.name}.lock")
        with ExitStack() as turn:
            with suppress(OSError):  # a read-only home
                busy = "Waiting for another process that is asking the explorer."
                turn.enter_context(locked(lock, busy, seconds=None, sole_writer=False))
            if (counts := _counts(board, read_cached(path))) is None:
                reply = self._ask(fen)
                if (counts := _counts(board, reply)) is None:
                    raise ChessexpError(
                        f"{self._url} did not answer with moves for {fen}. Check the address."
                    )
                write_cached(path, reply)
        return counts

    def _ask(self, fen: str) -> Any:
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ChessexpError(f"The Lichess explorer needs a token. {_TOKEN_ADVICE}.")
        for attempt in range(ATTEMPTS):
            if attempt:
                log.info("The explorer is busy; waiting %d s.", BACK_OFF_SECONDS)
                self._sleep(BACK_OFF_SECONDS)
                self._pause *= 2
            else:
                self._sleep(self._pause)
            try:
                response = requests.get(
                    self._url,
                    params={**self._query, "fen": fen},
                    headers={"Authorization": f"Bearer {token}", "User-Agent": "chessexp"},
                    timeout=30,
                )
                if response.status_code == 401:
                    raise ChessexpError(f"The explorer refused the token. {_TOKEN_ADVICE}.")
                if response.status_code != 429:
                    response.raise_for_status()
                    return response.json()
            except requests.RequestException as error:
                raise ChessexpError(
                    f"Cannot read {self._url}: {one_line(error)[:200]}. "
                    "Try again later, or use --book FILE, which works offline."
                ) from error
        raise ChessexpError(
            "The explorer keeps answering 429 (too many requests). "
            "Run the command again later: its answers so far are cached."
        )


def _counts(board: chess.Board, reply: Any) -> dict[chess.Move, int] | None:
    try:
        # Castling arrives as king takes rook, which only `parse_uci` normalises.
        counts = {
            board.parse_uci(entry["uci"]): entry["white"] + entry["draws"] + entry["black"]
            for entry in reply["moves"]
        }
        return dict(Counter(counts).most_common())
    except (KeyError, TypeError, ValueError):
        return None

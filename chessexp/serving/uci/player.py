"""The player behind the UCI engine: loaded late, replaceable, and kept in step with the options."""

import os
import secrets

from chessexp.errors import ChessexpError
from chessexp.players.base import Player
from chessexp.players.loading import load_player
from chessexp.players.specs import resolve_player
from chessexp.serving.opinions import Network, Searcher, warm_up
from chessexp.serving.uci.options import FRESH_SEED, MAX_SEED, UciOptions


class PlayerSlot:
    """Holds the player that the `Model` option names; an empty option means the first one."""

    def __init__(self, options: UciOptions) -> None:
        self._options = options
        self._first_spec = options.model
        self._spec = ""
        self._player: Player | None = None
        self._limited: Player | None = None  # the same network at `UCI_Elo`
        self._needs_seed = True
        if not _is_slow_to_load(options.model):
            self.get()  # so that a mistyped name is refused before a host starts a game

    @property
    def wants_first_player(self) -> bool:
        """Tell whether a failure is the command line's, and not that of an option set since."""
        return self._player is None and self._options.model in ("", self._first_spec)

    def reseed(self) -> None:
        self._needs_seed = True

    def get(self) -> Player:
        """Return the player, ready to move. A failed load never leaves the old one playing."""
        options = self._options
        spec = options.model or self._first_spec
        if self._player is None or spec != self._spec:
            self.close()
            self._player, self._spec, self._needs_seed = self._load(spec), spec, True
        player = self._at_strength(self._player)
        if self._needs_seed:
            seed = secrets.randbelow(MAX_SEED) if options.seed == FRESH_SEED else options.seed
            if hasattr(player, "reseed"):
                player.reseed(seed)
            elif hasattr(player, "seed"):
                player.seed = seed
            self._needs_seed = False
        if isinstance(player, Network):
            _use_threads(player, options.threads)
        if player is self._limited:
            return player
        if isinstance(player, Network):
            player.temperature, player.rating = options.temperature, options.rating or None
        if isinstance(player, Searcher) and player.nodes != options.nodes:
            player.nodes = options.nodes
            warm_up(player)
        return player

    def _at_strength(self, player: Player) -> Player:
        elo = self._options.uci_elo if self._options.uci_limitstrength else None
        if elo != getattr(self._limited, "elo", None):
            self._limited, self._needs_seed = None, True
            if elo is not None:
                if not hasattr(player, "at_elo"):
                    raise ChessexpError(f"{player.name} has no elo. Turn UCI_LimitStrength off.")
                self._limited = limited = player.at_elo(elo)
                warm_up(limited)
        return self._limited or player

    def close(self) -> None:
        if self._player is not None:
            self._player.close()
        self._player = self._limited = None

    def _load(self, spec: str) -> Player:
        try:
            player = load_player(spec)
        except OSError as error:
            raise ChessexpError(f"Cannot open {spec}: {error}. Check its permissions.") from error
        if hasattr(player, "at_elo") and getattr(player, "elo", None):  # the options hold that
            player = player.at_elo(None)
        if isinstance(player, Network):
            _use_threads(player, self._options.threads)
            warm_up(player)
        return player


def _is_slow_to_load(spec: str) -> bool:
    try:
        plugin = resolve_player(spec).plugin
    except ChessexpError:
        return False
    return plugin is None or plugin.name not in ("random", "minimax", "stockfish")


def _use_threads(player: Player, count: int) -> None:
    if backend := getattr(player, "backend", None):
        backend.use_threads(min(count, os.cpu_count() or 1))  # more would only take turns

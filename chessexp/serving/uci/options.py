"""The options that the engine declares, and the player that they describe."""

import math
import os
import re
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.notation.ratings import MAX_RATING
from chessexp.players.base import Player
from chessexp.players.loading import load_player, resolve_player
from chessexp.players.settings import ELO_RANGE, MAX_NODES, PlaySettings
from chessexp.serving.opinions import MAX_TEMPERATURE

MAX_SEED = 2**31 - 1  # hosts keep a spin option in 32 bits
FRESH_SEED = -1
EMPTY = "<empty>"  # UCI's spelling of an empty string
_PLAY_FIELDS = ("temperature", "seed", "rating", "nodes")  # the options that `play` holds

_SETOPTION = re.compile(r"\bname\s+(?P<name>.*?)(\s+value(\s+(?P<value>.*))?)?$", re.IGNORECASE)


@dataclass
class UciOptions:
    """The options' current values. Those that it starts with are declared as the defaults."""

    model: str
    play: PlaySettings = Player.settings  # without its elo, so that lifting the limit restores it
    multipv: int = 1
    uci_showwdl: bool = False
    threads: int = 1
    move_overhead: int = 30
    # Unused, but lichess-bot sets both by default and gives up on an engine without them.
    hash: int = 16
    syzygypath: str = ""
    base_seconds: int = 0  # 0 takes it from the game's first clocks
    uci_limitstrength: bool = False  # then the elo takes the place of rating, temperature and nodes
    uci_elo: int = 1500
    human_time: bool = False

    def __post_init__(self) -> None:
        with suppress(ChessexpError):  # loading the player will report it
            self.play = self.play.but(**self._model_settings())
        if self.play.elo is not None:
            self._set("elo", self.play.elo)
        self.play = replace(self.play, elo=None)

    def declarations(self) -> list[str]:
        values = vars(self) | asdict(self.play) | {"rating": self.play.rating or 0}
        return [option.declaration(values[option.field]) for option in OPTIONS]

    def apply(self, line: str) -> str:
        """Carry out a `setoption` line and return the field that it set."""
        if not (found := _SETOPTION.search(line.strip())):
            raise ChessexpError("setoption has no name. Send `setoption name NAME value VALUE`.")
        name = " ".join(found["name"].split())
        for option in OPTIONS:
            if option.name.lower() == name.lower():
                self._set(option.field, option.parse(found["value"] or ""))
                if option.field == "model":
                    with suppress(ChessexpError):
                        for field, value in self._model_settings().items():
                            self._set(field, value)
                return option.field
        raise ChessexpError(f"There is no option {name!r}, so it is ignored.")

    def player_settings(self) -> dict[str, Any]:
        """Return the fields of `PlaySettings` that the options now ask for."""
        if self.uci_limitstrength:
            return {"seed": self.play.seed, "elo": self.uci_elo}
        return {field: getattr(self.play, field) for field in _PLAY_FIELDS}

    def _model_settings(self) -> dict[str, Any]:
        """Return the settings after the player's `@` that are also options."""
        settings = resolve_player(self.model).settings if "@" in self.model else {}
        return {key: settings[key] for key in settings.keys() & {*_PLAY_FIELDS, "elo"}}

    def _set(self, field: str, value: Any) -> None:
        if field == "elo":
            self.uci_limitstrength, self.uci_elo = True, value
        elif field == "rating":  # 0 is unknown
            self.play = self.play.but(rating=value or None)
        elif field in _PLAY_FIELDS:
            self.play = self.play.but(**{field: value})
        else:
            setattr(self, field, value)


@dataclass(frozen=True)
class Option:
    name: str
    kind: type[int | float | bool | str]
    low: int = 0
    high: int = 0

    @property
    def field(self) -> str:
        return self.name.lower().replace(" ", "_")

    def declaration(self, default: object) -> str:
        if self.kind is int:
            details = f"spin default {default} min {self.low} max {self.high}"
        elif self.kind is bool:
            details = f"check default {str(default).lower()}"
        else:  # UCI has no type for fractions
            details = f"string default {str(default) or EMPTY}"
        return f"option name {self.name} type {details}"

    def parse(self, text: str) -> int | float | bool | str:
        if self.kind is str:
            return "" if text == EMPTY else _unquoted(text)
        if self.kind is bool:
            if text.lower() not in ("true", "false"):
                raise self._refusal(text, "true or false")
            return text.lower() == "true"
        try:
            number = int(text) if self.kind is int else float(text)
        except ValueError:
            number = math.nan
        if not self.low <= number <= self.high:
            wanted = "a whole number" if self.kind is int else "a number"
            raise self._refusal(text, f"{wanted} from {self.low} to {self.high}")
        return number

    def _refusal(self, text: str, wanted: str) -> ChessexpError:
        return ChessexpError(f"{self.name} keeps its value: {text!r} is not {wanted}.")


def _unquoted(text: str) -> str:
    """Drop the quotes that Windows's "Copy as path" adds."""
    return found[1] if (found := re.fullmatch(r'"([^"]*)"', text)) else text


OPTIONS = (
    Option("Model", str),
    Option("UCI_LimitStrength", bool),
    Option("UCI_Elo", int, *ELO_RANGE),
    Option("Human Time", bool),
    Option("Temperature", float, 0, MAX_TEMPERATURE),
    Option("Seed", int, FRESH_SEED, MAX_SEED),
    Option("Rating", int, 0, MAX_RATING),
    Option("Nodes", int, 1, MAX_NODES),
    Option("MultiPV", int, 1, 256),
    Option("UCI_ShowWDL", bool),
    Option("Threads", int, 1, 1024),
    Option("Move Overhead", int, 0, 60_000),
    Option("Base Seconds", int, 0, 10**7),
    Option("Hash", int, 1, 2**25),
    Option("SyzygyPath", str),
)


class PlayerLoader:
    """Loads the player of the `Model` option when it is needed; an empty one means the first."""

    def __init__(self, options: UciOptions) -> None:
        self._options, self._first_spec, self._spec = options, options.model, ""
        self._loaded: Player | None = None
        self._player: Player | None = None  # `_loaded` under `_settings`
        self._settings: dict[str, Any] = {}
        self._threads = 0  # that it was warmed up with
        if not _is_slow_to_load(options.model):
            self.get()  # so that a mistyped name is refused before a host starts a game

    @property
    def wants_first_player(self) -> bool:
        """Tell whether a failure is the command line's, and not that of an option set since."""
        return self._loaded is None and self._options.model in ("", self._first_spec)

    def reseed(self) -> None:
        self._player = None

    def get(self) -> Player:
        """Return the player, ready to move. A failed load never leaves the old one playing."""
        options = self._options
        spec, settings = options.model or self._first_spec, options.player_settings()
        if self._loaded is None or spec != self._spec:
            self.close()
            try:  # a model that cannot search does load, so that `Nodes` can be corrected
                self._loaded, self._spec = load_player(spec, options.play, nodes=1), spec
            except OSError as error:
                raise ChessexpError(
                    f"Cannot open {spec}: {error}. Check its permissions."
                ) from error
        if self._player is None or settings != self._settings:
            if options.uci_limitstrength and not self._loaded.is_network:
                raise ChessexpError(f"{self._loaded.name} has no elo. Turn UCI_LimitStrength off.")
            fresh = {"seed": secrets.randbelow(MAX_SEED)} if settings["seed"] == FRESH_SEED else {}
            self._player = self._loaded.with_settings(**settings | fresh)
            self._settings, self._threads = settings, 0
        if self._threads != options.threads:
            self._player.warm_up(min(options.threads, os.cpu_count() or 1))  # more would take turns
            self._threads = options.threads
        return self._player

    def close(self) -> None:
        if self._loaded is not None:
            self._loaded.close()
        self._loaded = self._player = None


def _is_slow_to_load(spec: str) -> bool:
    try:
        plugin = resolve_player(spec).plugin
    except ChessexpError:
        return False
    return plugin is None or plugin.name not in ("random", "minimax", "stockfish")

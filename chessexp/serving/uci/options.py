"""The options that the engine declares, and the reading of `setoption`."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

from chessexp.errors import ChessexpError
from chessexp.notation.ratings import MAX_RATING
from chessexp.players.specs import MAX_NODES, resolve_player
from chessexp.players.strength.table import ELO_RANGE
from chessexp.serving.opinions import MAX_TEMPERATURE

MAX_SEED = 2**31 - 1  # hosts keep a spin option in 32 bits
FRESH_SEED = -1
EMPTY = "<empty>"  # UCI's spelling of an empty string

_SETOPTION = re.compile(r"\bname\s+(?P<name>.*?)(\s+value(\s+(?P<value>.*))?)?$", re.IGNORECASE)


@dataclass
class UciOptions:
    """The options' current values. Those that it starts with are declared as the defaults."""

    model: str
    temperature: float = 0.0
    seed: int = 0
    rating: int = 0  # 0 leaves the rating unknown to the model
    multipv: int = 1
    uci_showwdl: bool = False
    threads: int = 1
    move_overhead: int = 30
    # Unused, but lichess-bot sets both by default and gives up on an engine without them.
    hash: int = 16
    syzygypath: str = ""
    base_seconds: int = 0  # 0 takes it from the game's first clocks
    nodes: int = 1  # one look; more is a search
    uci_limitstrength: bool = False  # then the elo takes the place of rating, temperature and nodes
    uci_elo: int = 1500
    human_time: bool = False

    def __post_init__(self) -> None:
        self._adopt_model_settings()

    def declarations(self) -> list[str]:
        return [option.declaration(getattr(self, option.field)) for option in OPTIONS]

    def apply(self, line: str) -> str:
        """Carry out a `setoption` line and return the field that it set."""
        if not (found := _SETOPTION.search(line.strip())):
            raise ChessexpError("setoption has no name. Send `setoption name NAME value VALUE`.")
        name = " ".join(found["name"].split())
        for option in OPTIONS:
            if option.name.lower() == name.lower():
                setattr(self, option.field, option.parse(found["value"] or ""))
                if option.field == "model":
                    self._adopt_model_settings()
                return option.field
        raise ChessexpError(f"There is no option {name!r}, so it is ignored.")

    def _adopt_model_settings(self) -> None:
        """Let the settings after a player's `@` become the options of the same name."""
        if "@" in self.model:
            with suppress(ChessexpError):  # loading the player will report it
                settings = resolve_player(self.model).settings
                vars(self).update({key: settings[key] for key in settings.keys() & vars(self)})
                if "elo" in settings:
                    self.uci_limitstrength, self.uci_elo = True, settings["elo"]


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

"""How a player plays: one set of settings for `@`, flags, UCI options, the board and Python."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from chessexp.errors import ChessexpError, did_you_mean
from chessexp.notation.ratings import MAX_RATING

MAX_NODES = 100_000  # of a search; its tree then takes up to a gigabyte
ELO_RANGE = (1000, 2200)  # what calibration aims to cover
MAX_ENGINE_SECONDS = 3600
ENGINE_TIMEOUT = 30.0
_CHOSEN_BY_ELO = {"rating": None, "temperature": 0.0, "nodes": 1, "play_for": None}


@dataclass(frozen=True, kw_only=True)
class PlaySettings:
    """A player ignores the settings that are not about its kind."""

    seed: int = 0
    """seeds every random choice"""
    temperature: float = 0.0
    """0 plays a network's top move, 1 draws moves by their probability"""
    rating: int | None = None
    """the rating to imitate, for both sides, in place of the games' own"""
    elo: int | None = None
    """how strongly a calibrated model plays: 1000 to 2200 for pretrained"""
    nodes: int = 1
    """positions that a network searches for a move; 1 plays without search"""
    play_for: Literal["win", "draw", "loss"] | None = None
    """imitate games that ended with this result for the mover"""
    allow_repetition: bool = False
    """let a network repeat positions even when ahead"""
    device: str = "cpu"
    """where a network runs, such as cuda"""
    engine_seconds: float = 0.1
    """a uci: engine's time for a move"""
    engine_timeout: float = ENGINE_TIMEOUT
    """how many seconds late an engine may answer before it counts as hung"""

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ChessexpError(f"The temperature is {self.temperature}. Use 0 or more, such as 1.")
        if self.rating is not None and not 0 < self.rating <= MAX_RATING:
            raise ChessexpError(f"The rating is {self.rating}. Use one from 1 to {MAX_RATING}.")
        if not 1 <= self.nodes <= MAX_NODES:
            raise ChessexpError(f"Cannot search {self.nodes} nodes. Use 1 to {MAX_NODES}.")
        if self.play_for not in (None, "win", "draw", "loss"):
            raise ChessexpError(f"Cannot play for {self.play_for!r}. Use win, draw or loss.")
        for name in ("engine_seconds", "engine_timeout"):
            if not 0 < (seconds := getattr(self, name)) <= MAX_ENGINE_SECONDS:
                raise ChessexpError(
                    f"{name} is {seconds}. Use more than 0 and at most {MAX_ENGINE_SECONDS}."
                )
        for name, default in _CHOSEN_BY_ELO.items():
            if self.elo is not None and getattr(self, name) != default:
                raise ChessexpError(f"elo chooses the {name} itself. Give only one of the two.")

    def but(self, **changes: Any) -> Self:
        """Return a checked copy. Between `elo` and the settings that it chooses, the change wins.

        `avoid_repetition` is accepted as the opposite of `allow_repetition`.

        >>> PlaySettings(rating=900).but(elo=1500).rating is None
        True
        >>> PlaySettings(elo=1500).but(temperature=1).elo is None
        True
        """
        if "avoid_repetition" in changes:
            changes["allow_repetition"] = not changes.pop("avoid_repetition")
        names = [field.name for field in fields(self)]
        for name in sorted(changes.keys() - names):
            hint = did_you_mean(name, names) or f"Use one of: {', '.join(names)}."
            raise ChessexpError(f"{name!r} is not a player's setting. {hint}")
        if changes.get("elo") is not None:
            changes = _CHOSEN_BY_ELO | changes
        elif changes.keys() & _CHOSEN_BY_ELO:
            changes["elo"] = None
        return replace(self, **changes)

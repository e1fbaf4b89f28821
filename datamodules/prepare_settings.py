"""The settings that decide what a prepared set holds."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from chessexp.datamodules.time_controls import SPEEDS
from chessexp.errors import ChessexpError


@dataclass(frozen=True, kw_only=True)
class PrepareSettings:
    """conf/data/default.yaml explains each. A setting that a manifest lacks has its default."""

    min_elo: int = 2000
    time_controls: list[str] | None = None
    keep_bots: bool = False
    keep_abandoned: bool = False
    max_games: int | None = None
    sample_fraction: float = 1.0
    sample_seed: int = 0
    shard_positions: int = 1 << 20

    def __post_init__(self) -> None:
        require_whole_number("min_elo", self.min_elo, at_least=0)
        require_whole_number("sample_seed", self.sample_seed, at_least=0)
        require_whole_number("shard_positions", self.shard_positions, at_least=1)
        if self.max_games is not None:
            require_whole_number("max_games", self.max_games, at_least=1)
        for name in ("keep_bots", "keep_abandoned"):
            if not isinstance(value := getattr(self, name), bool):
                raise ChessexpError(f"data.{name}={value} is not valid. Use true or false.")
        if type(self.sample_fraction) not in (int, float) or not 0 < self.sample_fraction <= 1:
            raise ChessexpError(
                f"data.sample_fraction={self.sample_fraction} is not a fraction. "
                "Use a number above 0 and at most 1, such as 0.05."
            )
        for name in self.time_controls or ():
            if name not in SPEEDS and not re.fullmatch(r"\d+\+\d+", name):
                raise ChessexpError(
                    f"data.time_controls has {name!r}, which is not a time control. "
                    f"Use {', '.join(SPEEDS)}, or seconds such as 600+0."
                )

    @classmethod
    def from_config(cls, data: Mapping[str, Any]) -> "PrepareSettings":
        values = {field.name: data[field.name] for field in fields(cls) if field.name in data}
        if values.get("min_elo", 0) is None:
            values["min_elo"] = 0
        for name in ("min_elo", "max_games", "shard_positions"):
            if isinstance(value := values.get(name), float) and value.is_integer():
                values[name] = int(value)  # as 3e5 is read
        if (wanted := values.get("time_controls")) is not None:
            is_list = isinstance(wanted, Iterable) and not isinstance(wanted, str)
            names = wanted if is_list else str(wanted).split(",")
            values["time_controls"] = sorted({str(name).strip().lower() for name in names}) or None
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def changed(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        defaults = PrepareSettings().to_json()
        return {name: value for name, value in self.to_json().items() if value != defaults[name]}


def require_whole_number(name: str, value: Any, *, at_least: int) -> None:
    if type(value) is not int or value < at_least:
        raise ChessexpError(
            f"data.{name}={value} is not valid. Use a whole number of at least {at_least}."
        )

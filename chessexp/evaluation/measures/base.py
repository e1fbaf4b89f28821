"""What every measure is given, and what it gives back."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from chessexp.config.judging import JudgeSettings
from chessexp.datamodules.loading.game_rows import read_prepared_games
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.measures.tallies import Tallies
from chessexp.notation.games import Game
from chessexp.players.base import Player
from chessexp.plugins import Plugin


@dataclass
class Examination:
    """The settings and the games that a run's measures share. Games are read when first needed."""

    settings: JudgeSettings
    data_dirs: Sequence[Path] = ()
    split: str = "test"
    pgn: Path | None = None  # where a match is written
    progress: bool = False
    unreadable: Counter[str] = field(default_factory=Counter)

    @cached_property
    def games(self) -> list[Game]:
        source, most = self.settings.games, self.settings.max_games
        if source:
            return list(
                load_games(source, max_games=most, split=self.split, skipped=self.unreadable)
            )
        if all(folder.is_dir() for folder in self.data_dirs):
            held_out = (read_prepared_games(folder, self.split) for folder in self.data_dirs)
            if games := list(islice(chain.from_iterable(held_out), most)):
                return games
        raise ChessexpError(
            f"There are no {self.split} games in {', '.join(map(str, self.data_dirs))}. "
            "Name a PGN file or a prepared folder with judge.games."
        )


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]  # what the measure's own command prints with --json
    tallies: Tallies
    engine: str | None = None
    slices: dict[str, dict[str, Tallies]] = field(default_factory=dict)  # by column, then label


class Measure(ABC):
    """Scores a player game by game. A result stands until `exam` or `details` changes."""

    metrics: tuple[str, ...] = ()  # those known beforehand, which no other measure may give
    lower_is_better: tuple[str, ...] = ()

    def __init__(self, plugin: Plugin, examination: Examination) -> None:
        self.plugin, self.examination, self.settings = plugin, examination, examination.settings

    @abstractmethod
    def __call__(self, player: Player) -> Result: ...

    @abstractmethod
    def check(self) -> None:
        """Raise what can be known without a player or the run's data: a missing file or engine."""

    @abstractmethod
    def exam(self) -> dict[str, Any]:
        """Return what decides the questions. Files count by their content, not by their path."""

    def details(self) -> str:
        """Return a digest of what else the result rests on."""
        return ""

    def code(self) -> dict[str, str]:
        """Return digests of the plugins' code that this uses. It needs no games."""
        return {}

    def chosen(self, *keys: str) -> dict[str, Any]:
        return {key: getattr(self.settings, key) for key in keys}


class GamesMeasure(Measure):
    """A measure on held-out human games."""

    def check(self) -> None:
        if self.settings.games:
            list(load_games(self.settings.games, max_games=1))

    def exam(self) -> dict[str, Any]:
        return {"games": digest_games(self.examination.games)}

    def details(self) -> str:
        return digest_lines(
            (sorted(game.tags.items()), game.base_seconds, game.increment_seconds, game.clocks)
            for game in self.examination.games
        )


def digest_games(games: Iterable[Game]) -> str:
    return digest_lines(f"{g.game_id} {g.white_elo} {g.black_elo} {g.result}" for g in games)


def digest_lines(lines: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(f"{line}\n".encode())
    return digest.hexdigest()[:16]

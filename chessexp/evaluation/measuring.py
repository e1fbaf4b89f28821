"""What a measure is: its settings, its metrics, how it runs and how it prints.

The command, the judge and the training callback know a measure only by this interface.
"""

import hashlib
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import chess.pgn
from pydantic import ConfigDict

from chessexp.code_digests import code_digests
from chessexp.config.section import Count, Section, Switch, Text
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import Sample, UnseenGames, games_to_avoid, load_games
from chessexp.evaluation.metrics import Metric, Tallies, by_name
from chessexp.evaluation.pgn_export import SaveGames
from chessexp.formatting import format_table, interval
from chessexp.notation.games import Game
from chessexp.notation.names import Spellings
from chessexp.notation.trained_games import TrainedGames
from chessexp.players.base import Player
from chessexp.players.settings import PlaySettings
from chessexp.plugins import Plugin

_FLAG = re.compile(r"--[a-z][\w-]*")


class MeasureSettings(Section):
    """A measure's settings. Each field is a flag, and the docstring under it is the flag's help.

    A message names a setting by its flag, which the judge and the callback turn into their key.
    """

    model_config = ConfigDict(populate_by_name=True)
    prefix: ClassVar[str] = "--"

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ChessexpError as error:
            message = _FLAG.sub(lambda flag: flag[0].replace("_", "-"), str(error))
            raise ChessexpError(message) from None

    def refuse_unused(self) -> None:
        """Refuse a flag that would do nothing. The judge does not ask, since its limits may."""


class GamesSettings(MeasureSettings):
    games: Text | None = None
    """PGN in any form, or a prepared folder"""
    max_games: Count | None = None
    """read only the first N games"""
    split: Literal["test", "validation", "train", "all"] = "test"
    """which games of a prepared folder"""
    include_trained: Switch = False
    """also score the games that the player trained on"""
    new_games: Switch = False
    """for a model with too many training games to list: it trained on none of these"""


@dataclass
class Context:
    """What the caller of a measure provides besides its settings."""

    play: PlaySettings = field(default_factory=PlaySettings)  # the seed, and how an opponent plays
    sample: Callable[[int | None], Sample] | None = None  # so many games, in place of --games
    save_games: SaveGames | None = None  # for those that the measure plays
    key: Callable[[str], str] | None = None  # what the user types for a setting, if not its flag

    @contextmanager
    def naming_keys(self, settings: Iterable[str]) -> Iterator[None]:
        """Turn the flags of these settings into their keys, in an error's message."""
        try:
            yield
        except ChessexpError as error:
            if self.key is None:
                raise
            keys = {f"--{name.replace('_', '-')}": self.key(name) for name in settings}
            message = _FLAG.sub(lambda flag: keys.get(flag[0], flag[0]), str(error))
            raise ChessexpError(message) from error


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]  # what the command prints with --json; each metric is added to it
    tallies: Tallies
    engine: str | None = None
    slices: dict[str, dict[str, Tallies]] = field(default_factory=dict)  # by column, then label
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # rows, for W&B
    replays: Sequence[chess.pgn.Game] = ()  # games to step through in W&B


class Measure(ABC):
    """Scores a player game by game. A subclass's docstring is its command's help."""

    Settings: ClassVar[type[MeasureSettings]] = MeasureSettings
    metrics: ClassVar[tuple[Metric, ...]] = ()  # those that `run` tallies
    # Other fields of the summary that a callback may log, and so a checkpoint may monitor.
    figures: ClassVar[tuple[Metric, ...]] = ()
    plays_games: ClassVar[bool] = False  # it calls `context.save_games`, so it has --pgn
    argument: ClassVar[str | None] = None  # a setting that may follow PLAYER without its flag

    def __init__(self, plugin: Plugin, settings: Any, context: Context) -> None:
        self.plugin, self.settings, self.context = plugin, settings, context

    @abstractmethod
    def run(self, player: Player) -> Result: ...

    def check(self) -> None:  # noqa: B027
        """Raise what can be known without a player or a run's data: a missing file or engine."""

    def cache_key(self) -> dict[str, Any]:
        """Return what decides the result besides the player. Runs compare where it is equal.

        A stored result is reused until this, `details` or `code` changes. So a measure that
        reads a file should give its digest, and not its path.
        """
        return self.settings.to_dict() | {"seed": self.context.play.seed}

    def engine_version(self) -> str | None:
        """Return what `Result.engine` would be now. A result by another version is made again."""
        return None

    def meet(self, player: Player) -> None:  # noqa: B027
        """Get ready for `run` on this player."""

    def details(self) -> str:
        """Return a digest of what else the result rests on, which need not be equal to compare."""
        return ""

    def code(self) -> dict[str, str]:
        """Return digests of the plugins' code that this uses. It needs no games."""
        return plugin_code(self.plugin)

    def naming_keys(self) -> AbstractContextManager[None]:
        return self.context.naming_keys(self.Settings.model_fields)

    @classmethod
    def metric(cls, name: str) -> Metric | None:
        return by_name(*cls.metrics, *cls.figures).get(name)

    @classmethod
    def render(cls, summary: dict[str, Any]) -> str:
        """Return the text that the command prints."""
        rows = [
            [m.title, interval(summary, m.name, f".{m.decimals}{'%' if m.is_fraction else 'f'}")]
            for m in cls.metrics
        ]
        return format_table(["metric", "value (95% interval)"], rows)


class GamesMeasure(Measure):
    """A measure on human games, apart from those that the player trained on."""

    Settings: ClassVar[type[MeasureSettings]] = GamesSettings
    settings: GamesSettings
    _trained: TrainedGames | None = None
    last_read: UnseenGames | None = None

    @property
    def person(self) -> Spellings | None:
        """Whose games alone count."""
        return None

    def meet(self, player: Player) -> None:
        flags = self.settings.model_dump(include={"include_trained", "new_games"})
        self._trained = games_to_avoid(player, **flags)
        vars(self).pop("games", None)

    def read_games(self) -> UnseenGames:
        """Return the games, to be read once. Every measure's games come from here."""
        settings, sample = self.settings, self._sample()
        if (source := sample.games if sample else settings.games) is None:
            raise ChessexpError(f"The measure {self.plugin.name} needs games. Give --games.")
        self.last_read = UnseenGames(
            source, self._trained, settings.max_games, settings.split, self.person
        )
        return self.last_read

    def _sample(self) -> Sample | None:
        most = None if self.person else self.settings.max_games  # which counts the person's games
        return self.context.sample(most) if self.context.sample else None

    @property
    def skipped(self) -> Counter[str]:
        """The games that were left out, by reason."""
        earlier = sample.skipped if (sample := self._sample()) else Counter()
        return earlier + (self.last_read.skipped if self.last_read else Counter())

    @cached_property
    def games(self) -> list[Game]:
        return list(self.read_games())

    def check(self) -> None:
        if self.settings.games:
            list(load_games(self.settings.games, max_games=1, split=self.settings.split))

    def cache_key(self) -> dict[str, Any]:
        key = super().cache_key()
        own = {name: key[name] for name in key if name not in GamesSettings.model_fields}
        return own | {"games": digest_games(self.games)}

    def details(self) -> str:
        return digest_lines(
            (sorted(game.tags.items()), game.base_seconds, game.increment_seconds, game.clocks)
            for game in self.games
        )


def changed(settings: Section, *names: str) -> dict[str, Any]:
    """Return those not at their default, so that a new setting leaves older cache keys valid."""
    return settings.model_dump(mode="json", include=set(names), exclude_defaults=True)


def digest_games(games: Iterable[Game]) -> str:
    return digest_lines(f"{g.game_id} {g.white_elo} {g.black_elo} {g.result}" for g in games)


def digest_lines(lines: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(f"{line}\n".encode())
    return digest.hexdigest()[:16]


# By id, since a callable need not be hashable. Holding the object keeps its id from being reused.
_first_seen: dict[int, tuple[Any, dict[str, str]]] = {}


def plugin_code(*plugins: Plugin) -> dict[str, str]:
    """Return each plugin's target and the digests of its source; nothing for a built-in one."""
    code = {}
    for plugin in plugins:
        if not plugin.is_built_in:
            label = f"{plugin.kind} {plugin.name}"
            code[label] = plugin.target
            code |= {f"{label}: {name}": digest for name, digest in _digests(plugin.load()).items()}
    return code


def _digests(loaded: Any) -> dict[str, str]:
    """Read the source once: after a later edit, this process still runs what it imported."""
    if id(loaded) not in _first_seen:
        _first_seen[id(loaded)] = loaded, code_digests([loaded])
    return _first_seen[id(loaded)][1]

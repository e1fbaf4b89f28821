"""The measure `move_matching`, which is `chessexp evaluate`."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from chessexp.config.judging import Names
from chessexp.config.section import Switch, Whole
from chessexp.evaluation.measuring import (
    GamesMeasure,
    GamesSettings,
    Result,
    changed,
    digest_games,
    plugin_code,
)
from chessexp.evaluation.metrics import Metric
from chessexp.evaluation.move_matching import (
    METRICS,
    SKIP_PLIES,
    check_slices,
    match_moves,
    slice_columns,
)
from chessexp.formatting import format_table, interval
from chessexp.notation.columns import column_plugin
from chessexp.notation.names import name_keys
from chessexp.notation.probing import columns_read
from chessexp.players.base import Player

_OUTCOMES = {"top1_winner": "won", "top1_loser": "lost"}


def _split_at_commas(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for text in texts for name in text.split(",")))


class MoveMatchingSettings(GamesSettings):
    person: Names = Field((), alias="player")
    """score only this person's moves; repeat it for other spellings of the name"""
    skip_plies: Whole = SKIP_PLIES
    """opening plies of each game that are not scored"""
    min_clock: Whole | None = None
    """end each game where a clock first shows fewer seconds; 30 is Maia-3's protocol"""
    hide_ratings: Switch = False
    """do not tell the player the games' ratings"""
    hide_clocks: Switch = False
    """do not tell the player the games' clocks"""
    by: Annotated[Names, AfterValidator(_split_at_commas)] = ()
    """also slice by this column of `chessexp list`; repeat it, or write clock,material"""


class MoveMatchingMeasure(GamesMeasure):
    """Measure how often a player matches the human move.

    example: chessexp measure move_matching pretrained --games test.pgn.zst
    """

    Settings = MoveMatchingSettings
    settings: MoveMatchingSettings
    metrics = (
        *METRICS.values(),
        Metric("top1_winner", "on winners' moves", "%", 2, main=True),
        Metric("top1_loser", "on losers' moves", "%", 2, main=True),
    )

    @property
    def person(self) -> tuple[str, ...] | None:
        return self.settings.person or None

    def run(self, player: Player) -> Result:
        settings = self.settings
        matching = match_moves(
            player,
            self.read_games(),
            skip_plies=settings.skip_plies,
            use_ratings=not settings.hide_ratings,
            use_clocks=not settings.hide_clocks,
            by=settings.by,
            min_clock=settings.min_clock,
            person=self.person,
        )
        tallies, outcomes = matching.tallies(matching.whole), matching.sliced("outcome")
        for name, outcome in _OUTCOMES.items():
            tallies[name] = outcomes[outcome].tally("top1") if outcome in outcomes else {}
        slices = {
            column: {
                label: matching.tallies(part) for label, part in matching.sliced(column).items()
            }
            for column in ("phase", "rating", *settings.by)
        }
        return Result(matching.to_json(), tallies, slices=slices)

    def check(self) -> None:
        super().check()
        check_slices(self.settings.by)

    def cache_key(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "skip_plies": settings.skip_plies,
            **({"by": sorted(settings.by)} if settings.by else {}),
            **({"person": sorted(name_keys(settings.person))} if settings.person else {}),
            **changed(settings, "min_clock", "hide_ratings", "hide_clocks"),
            "games": digest_games(self.games),
        }

    def code(self) -> dict[str, str]:
        check_slices(self.settings.by)
        return plugin_code(*map(column_plugin, columns_read(slice_columns(self.settings.by))))

    @classmethod
    def render(cls, summary: dict[str, Any]) -> str:
        whose = f"the moves of {summary['person']} in " if "person" in summary else ""
        name, games = summary["player"]["name"], summary["games"]
        style = [
            [habit, interval(rates, "player", ".1%"), interval(rates, "human", ".1%")]
            for habit, rates in summary["style"].items()
        ]
        parts = [
            f"{name} on {whose}{games:,} games, with 95% intervals",
            _slice_table(summary),
            format_table(["style", "player", "humans"], style),
        ]
        if times := summary.get("think_time"):
            figures = (interval(times, key, ".3f") for key in ("correlation", "baseline", "gain"))
            header = ["thinking time", "positions", "player", "baseline", "gain"]
            parts.append(
                format_table(header, [["Pearson's r", f"{times['positions']:,}", *figures]])
            )
        return "\n\n".join(parts)


def _slice_table(summary: dict[str, Any]) -> str:
    slices = {"all": summary} | {
        f"{column}: {label}": part
        for column, labels in summary["slices"].items()
        for label, part in labels.items()
    }
    rows = [
        [
            name,
            f"{part['positions']:,}",
            interval(part, "top1", ".1%"),
            interval(part, "top3", ".1%"),
            interval(part, "log_loss", ".3f"),
        ]
        for name, part in slices.items()
    ]
    return format_table(["", "positions", "top-1", "top-3", "log loss"], rows)

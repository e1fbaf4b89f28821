"""The measure `match`."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import chess
from pydantic import Field

from chessexp.caching import digest_file
from chessexp.config.section import Count, Text, Whole
from chessexp.errors import ChessexpError
from chessexp.evaluation.matches.playing import GAMES, MATCH_SCORE, MAX_GAMES, play_match
from chessexp.evaluation.matches.starts import read_starts
from chessexp.evaluation.measuring import (
    Measure,
    MeasureSettings,
    Result,
    digest_lines,
    plugin_code,
)
from chessexp.evaluation.metrics import Metric
from chessexp.evaluation.statistics import UNBOUNDED_ELO
from chessexp.formatting import interval
from chessexp.notation.time_controls import TimeControl, parse_time_control
from chessexp.players.base import Player
from chessexp.players.built_in import shipped_weights
from chessexp.players.loading import load_player, resolve_player

_TAG_COLUMNS = ("White", "Black", "Result", "Ending")


class MatchSettings(MeasureSettings):
    opponent: Text = "stockfish:3"
    """a PLAYER, which may also follow the first; the player's flags apply to both"""
    games: Annotated[Count, Field(le=MAX_GAMES)] | None = None
    """in all; by default 20, or two for each of --openings"""
    openings: Text | None = None
    """a file of EPD or PGN, each played with both colours, in order"""
    opening_plies: Whole | None = None
    """how much of each PGN game is its opening; by default all"""
    time_control: Text | None = None
    """play on clocks: BASE+INCREMENT in seconds, as in 180+2"""

    def refuse_unused(self) -> None:
        if self.opening_plies is not None and self.openings is None:
            raise ChessexpError("--opening-plies needs --openings. Give a file, or leave it out.")


class MatchMeasure(Measure):
    """Play two players against each other.

    example: chessexp measure match pretrained stockfish:3 --games 100
    """

    Settings = MatchSettings
    settings: MatchSettings
    metrics = (MATCH_SCORE,)
    figures = (
        replace(MATCH_SCORE, name="score"),
        Metric("elo", "Elo difference", decimals=0),
        Metric("wins", "wins", decimals=0),
        Metric("losses", "losses", decimals=0, higher_is_better=False),
    )
    plays_games = True
    argument = "opponent"

    @cached_property
    def time_control(self) -> TimeControl | None:
        typed = self.settings.time_control
        return None if typed is None else parse_time_control(typed)

    @cached_property
    def starts(self) -> list[chess.Board] | None:
        settings = self.settings
        if settings.openings is None:
            return None
        most = (settings.games + 1) // 2 if settings.games else MAX_GAMES // 2 + 1
        starts = read_starts(settings.openings, most, plies=settings.opening_plies)
        if not settings.games and 2 * len(starts) > MAX_GAMES:
            raise ChessexpError(f"--openings has more than {MAX_GAMES} games' worth. Add --games.")
        return starts

    @property
    def games(self) -> int:
        return self.settings.games or (2 * len(self.starts) if self.starts else GAMES)

    def run(self, player: Player) -> Result:
        play, starts, control = self.context.play, self.starts, self.time_control
        # An engine lives for one match, so none idles through training or outlives it. With
        # the player's seed, a player that met itself would make the same random draws.
        with load_player(self.settings.opponent, replace(play, seed=play.seed + 1)) as opponent:
            match = play_match(
                player,
                opponent,
                self.games,
                seed=play.seed,
                starts=starts,
                time_control=control,
                save_games=self.context.save_games,
            )
        games = match.pgn_games()
        rows = [
            {tag.lower(): game.headers[tag] for tag in _TAG_COLUMNS} | {"pgn": str(game)}
            for game in games
        ]
        tallies, engine = {MATCH_SCORE.name: match.tally()}, match.opponent.get("engine")
        return Result(match.to_json(), tallies, engine, tables={"games": rows}, replays=games)

    def check(self) -> None:
        _ = self.time_control, self.starts
        self.engine_version()

    def engine_version(self) -> str | None:
        with load_player(self.settings.opponent) as opponent:
            return opponent.describe().get("engine")

    def cache_key(self) -> dict[str, Any]:
        opponent = self.settings.opponent
        key: dict[str, Any] = {"opponent": opponent, "match_games": self.games}
        key["seed"] = self.context.play.seed
        if (rival := resolve_player(opponent).path) and rival.is_dir():
            key["opponent_model"] = digest_file(rival / "model.safetensors")
        if shipped := shipped_weights(opponent):
            key["opponent_model"] = digest_file(shipped)
        if self.time_control:
            key["time_control"] = str(self.time_control)
        if self.starts:
            key["openings"] = digest_lines((b.root().fen(), b.move_stack) for b in self.starts)
        return key

    def details(self) -> str:
        rival = resolve_player(self.settings.opponent).path
        return (rival and rival.is_file() and digest_file(rival)) or ""

    def code(self) -> dict[str, str]:
        try:
            plugin = resolve_player(self.settings.opponent).plugin
        except ChessexpError:  # such as a run that is gone: the match itself will say so
            return {}
        return plugin_code(plugin) if plugin else {}

    @classmethod
    def render(cls, summary: dict[str, Any]) -> str:
        player, opponent = (
            f"{who['name']} ({who['engine']})" if "engine" in who else who["name"]
            for who in (summary["player"], summary["opponent"])
        )
        elo = {
            key: summary[key] * (math.inf if abs(summary[key]) == UNBOUNDED_ELO else 1)
            for key in ("elo", "elo_low", "elo_high")
        }
        lines = [
            f"{player} against {opponent}: "
            f"+{summary['wins']} ={summary['draws']} -{summary['losses']}",
            f"  score {interval(summary, 'score', '.1%')}, Elo {interval(elo, 'elo', '+.0f')}",
        ]
        if (distinct := summary["distinct_games"]) < summary["games"]:
            lines.append(
                f"  Only {distinct} of the games differ. Give more openings, or a temperature."
            )
        return "\n".join(lines)

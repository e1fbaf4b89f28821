"""The measure `collapse`."""

from typing import Annotated, Any

from pydantic import Field

from chessexp.caching import user_cache
from chessexp.config.section import Count
from chessexp.evaluation.analysis.analyst import MAX_NODES, Analyst
from chessexp.evaluation.collapse import (
    MAX_GAMES,
    PER_STANDING,
    STANDINGS,
    choose_probes,
    measure_collapse,
)
from chessexp.evaluation.measuring import GamesMeasure, GamesSettings, Result, digest_games
from chessexp.evaluation.metrics import Metric, tally_rows
from chessexp.formatting import format_table, interval
from chessexp.players.base import Player

_STANDINGS = ("behind", "level", "ahead")  # in the report's order


class CollapseSettings(GamesSettings):
    max_games: Count | None = MAX_GAMES
    """sample the positions from the first N games"""
    positions: Annotated[Count, Field(le=100_000)] = PER_STANDING
    """for each of ahead, level and behind"""
    nodes: Annotated[Count, Field(le=MAX_NODES)] = 20_000
    """Stockfish's search in each position"""


class CollapseMeasure(GamesMeasure):
    """Measure a player's centipawn loss when ahead, level or behind.

    example: chessexp measure collapse pretrained --games test.pgn.zst
    """

    Settings = CollapseSettings
    settings: CollapseSettings
    metrics = tuple(
        Metric(
            f"{name}_{standing}",
            f"{title} when {standing}",
            unit,
            decimals,
            higher_is_better=False,
            main=(name, standing) == ("loss", "behind"),
            least=0,
        )
        for name, title, unit, decimals in (
            ("loss", "loss", "cp", 0),
            ("material", "given away", "pawns", 2),
        )
        for standing in _STANDINGS
    )

    def run(self, player: Player) -> Result:
        settings, games = self.settings, self.games
        with Analyst(settings.nodes, cache=user_cache("analysis")) as analyst:
            probes = choose_probes(
                games,
                analyst,
                per_standing=settings.positions,
                seed=self.context.play.seed,
                max_games=None,
            )
            collapse = measure_collapse(player, probes, analyst, include_trained=True)
        tallies = {
            f"{name}_{standing}": tally_rows(collapse.per_game(standing), field)
            for name, field in (("loss", "player_centipawns"), ("material", "player_material"))
            for standing in STANDINGS
        }
        return Result(collapse.to_json(), tallies, analyst.version)

    def check(self) -> None:
        super().check()
        self.engine_version()

    def engine_version(self) -> str:
        with Analyst(self.settings.nodes) as analyst:
            return analyst.version

    def cache_key(self) -> dict[str, Any]:
        return {
            "collapse_positions": self.settings.positions,
            "collapse_nodes": self.settings.nodes,
            "seed": self.context.play.seed,
            "games": digest_games(self.games),
        }

    @classmethod
    def render(cls, summary: dict[str, Any]) -> str:
        analyst = "{engine} at {nodes:,} nodes".format(**summary["analyst"])
        parts = [f"What a move of {summary['player']['name']} loses, by {analyst}"]
        for unit, form in (("centipawns", ".0f"), ("material", ".2f")):
            rows = [
                [
                    standing,
                    summary[standing]["positions"],
                    interval(summary[standing], f"player_{unit}", form),
                    interval(summary[standing], f"human_{unit}", form),
                    interval(summary[standing], f"excess_{unit}", f"+{form}"),
                ]
                for standing in STANDINGS
            ]
            header = [unit, "positions", "player", "human", "player - human"]
            parts.append(format_table(header, rows))
        return "\n\n".join(parts)

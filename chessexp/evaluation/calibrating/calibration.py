"""Playing a model's levels against each other, and pinning the scale that results."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from chessexp.caching import digest
from chessexp.code_digests import code_digests
from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.calibrating.ledger import Ledger
from chessexp.evaluation.calibrating.likeness import ANALYST_NODES, HumanMove, compare_with_people
from chessexp.evaluation.calibrating.scale import Score, elo_at_rate, fit_elos, rising, surplus
from chessexp.evaluation.matches.playing import play_match
from chessexp.players.choosing import draw_move
from chessexp.players.endings import verdict
from chessexp.players.network import NetworkPlayer
from chessexp.players.search import Node, Tree
from chessexp.players.settings import ELO_RANGE
from chessexp.players.strength import FORMAT_VERSION, Level

ANCHOR = 1500
LEVELS = (  # about 80 to 280 Elo apart for the shipped model
    Level(800, 1.7, 1),
    Level(1000, 1.25, 1),
    Level(1200, 0.95, 1),
    Level(1400, 0.65, 1),
    Level(1700, 0.3, 1),
    Level(1900, 0.2, 8),
    Level(2100, 0.1, 14),
    Level(2300, 0.1, 26),
    Level(2400, 0.1, 64),
    Level(2400, 0.1, 160),
)
PIECE_GAMES = 20  # the most that an interruption can cost
SEARCHING_SHARE = 0.5  # of the games, in a match with a search, which is far slower
_PLAYING_CODE = (
    *(NetworkPlayer, draw_move),
    *(Tree, Node, verdict, play_match),
)


class Calibration:
    """Climbs `levels` until one reaches the top of `ELO_RANGE`. Each plays the two below it."""

    def __init__(
        self,
        player: NetworkPlayer,
        weights_digest: str,
        work: Path,
        games: int,
        levels: Sequence[Level] = LEVELS,
    ) -> None:
        self.levels = [level for level in levels if player.can_search or level.nodes == 1]
        self.player, self.weights_digest, self.games = player, weights_digest, games
        self._work = work
        self._ledger = Ledger(work, [weights_digest, code_digests(list(_PLAYING_CODE))])

    def by_blunders(self, positions: Sequence[HumanMove]) -> dict[str, Any]:
        """Return the table, with `ANCHOR` where the model blunders as often as these people."""
        named = digest(str([(p.game_id, p.board.ply()) for p in positions]).encode())
        with Analyst(ANALYST_NODES, cache=self._work) as analyst:
            about = analyst.describe()

            def compare(level: Level) -> dict[str, Any]:
                _say(f"Counting the blunders of {_named(level)}.")
                return compare_with_people(self.player.at_level(level), positions, analyst)

            found = [
                self._ledger.piece([level, named, about], partial(compare, level))
                for level in self._one_look()
            ]
        rates, human = [each["blunders"] for each in found], found[0]["human_blunders"]

        def anchor(elos: Sequence[float]) -> float:
            nearest = sorted(range(len(rates)), key=lambda index: abs(rates[index] - human))[:3]
            at = elo_at_rate([elos[i] for i in nearest], [rates[i] for i in nearest], human)
            if at is None:
                raise ChessexpError(
                    f"In {len(positions)} positions this model's blunders do not fall as it gets "
                    "stronger. Give more --positions, or leave out --human-games."
                )
            return at

        counts = {"positions": len(positions), "human_blunders": human, "blunders": rates}
        return self._climb(anchor) | {"anchor": {"by": "blunders", **about, **counts}}

    def by_reference(self, reference: NetworkPlayer, reference_digest: str) -> dict[str, Any]:
        """Return the table on the scale of a calibrated model, by matches against that."""
        yardsticks = [reference.at_elo(elo) for elo in (ELO_RANGE[0], ANCHOR)]
        last = len(self._one_look()) - 1
        results = [
            (index, other.settings.elo, *self._match(self.levels[index], other, reference_digest))
            for index in sorted({last // 2, last})
            for other in yardsticks
        ]

        def anchor(elos: Sequence[float]) -> float:
            gaps = [elos[index] - (elo or 0) for index, elo, _, _ in results]
            return ANCHOR + surplus(gaps, [result[2:] for result in results])

        return self._climb(anchor) | {"anchor": {"by": reference.name, "matches": results}}

    def _one_look(self) -> list[Level]:
        return [level for level in self.levels if level.nodes == 1]

    def _climb(self, anchor: Callable[[Sequence[float]], float]) -> dict[str, Any]:
        scores: list[Score] = []
        elos: list[float] = []
        for index, level in enumerate(self.levels[1:], 1):
            for below in range(max(index - 2, 0), index):
                opponent = self.player.at_level(self.levels[below])
                scores.append(Score(index, below, *self._match(level, opponent)))
            if index >= len(self._one_look()) - 1:
                relative = fit_elos(scores)
                elos = [elo + ANCHOR - anchor(relative) for elo in relative]
                if elos[-1] >= ELO_RANGE[1]:
                    break
        if len(kept := rising(elos)) < 2:
            raise ChessexpError(
                "This model plays no better at one setting than at another, so it has no scale. "
                "Train it for longer, or play more --games."
            )
        return {
            "format_version": FORMAT_VERSION,
            "weights_sha256": self.weights_digest,
            "rungs": [{"elo": round(elos[i]), **self.levels[i]._asdict()} for i in kept],
            "matches": [score._asdict() for score in scores],
        }

    def _match(self, level: Level, opponent: NetworkPlayer, weights: str = "") -> tuple[float, int]:
        """Return the level's points and the number of games."""
        other = cast(Level, opponent.level)
        share = 1 if level.nodes == other.nodes == 1 else SEARCHING_SHARE
        games = 2 * max(round(share * self.games / 2), 1)

        def play(start: int, count: int) -> float:
            # Each piece of each match has openings and dice of its own.
            seed = int(digest(str([level, other, start]).encode()), 16)
            player, rival = self.player.at_level(level, seed), opponent.at_level(other, seed + 1)
            return sum(game.points for game in play_match(player, rival, count, seed=seed).games)

        pieces = [(at, min(PIECE_GAMES, games - at)) for at in range(0, games, PIECE_GAMES)]
        points = sum(
            self._ledger.piece([level, other, weights, piece], partial(play, *piece))
            for piece in pieces
        )
        _say(f"{_named(level)} scored {points:g} of {games} against {_named(other)}.")
        return points, games


def _named(level: Level) -> str:
    return ",".join(f"{key}={value}" for key, value in level._asdict().items())


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)

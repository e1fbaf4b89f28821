"""The settings under `judge`, checked before any run is trained or judged."""

from collections.abc import Mapping, Sequence
from typing import Any

from chessexp.config.judging import JudgeSettings
from chessexp.config.overrides import from_grammar, parse_override
from chessexp.errors import ChessexpError
from chessexp.evaluation.measures.registry import MEASURES


def read_overrides(typed: Sequence[str]) -> dict[str, Any]:
    """Return the changes that were typed as judge.KEY=VALUE.

    >>> read_overrides(["judge.games=games (1).pgn", "judge.stages=[match]"])
    {'games': 'games (1).pgn', 'stages': ['match']}
    """
    changes = {}
    for override in map(parse_override, typed):
        if not (override.name.startswith(JudgeSettings.prefix) and override.values):
            raise ChessexpError(
                f"{override.key} is not a setting of judging. Write judge.KEY=VALUE, "
                "as in judge.match_games=100."
            )
        changes[override.name.removeprefix(JudgeSettings.prefix)] = from_grammar(override.values[0])
    return changes


def judge_settings(judge: JudgeSettings | Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with the defaults filled in, having checked each."""
    settings = JudgeSettings.of(judge)
    for stage in settings.stages:
        MEASURES.find(stage)
    return settings.to_dict()

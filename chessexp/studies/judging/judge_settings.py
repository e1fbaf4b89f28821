"""The settings under `judge`, checked before any run is trained or judged."""

from collections.abc import Mapping, Sequence
from typing import Any

from chessexp.config.judging import JudgeSettings
from chessexp.config.overrides import from_grammar, parse_override
from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.analyst import MAX_NODES
from chessexp.evaluation.matches.playing import MAX_GAMES
from chessexp.studies.judging.judgements import STAGES

_HIGHEST = {"match_games": MAX_GAMES, "collapse_nodes": MAX_NODES}


def read_overrides(typed: Sequence[str]) -> dict[str, Any]:
    """Return the changes that were typed as judge.KEY=VALUE.

    >>> read_overrides(["judge.games=games (1).pgn", "judge.stages=[match]"])
    {'games': 'games (1).pgn', 'stages': ['match']}
    """
    changes = {}
    for override in map(parse_override, typed):
        group, _, key = override.name.partition(".")
        if group != "judge" or not override.values:
            raise ChessexpError(
                f"{override.key} is not a setting of judging. Write judge.KEY=VALUE, "
                "as in judge.match_games=100."
            )
        changes[key] = from_grammar(override.values[0])
    return changes


def judge_settings(judge: JudgeSettings | Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with the defaults filled in, having checked each."""
    settings = JudgeSettings.of(judge).to_dict()
    for key, highest in _HIGHEST.items():
        if settings[key] > highest:
            raise ChessexpError(f"judge.{key}={settings[key]} is too many. Use at most {highest}.")
    for stage in settings["stages"]:
        if stage not in STAGES:
            raise ChessexpError(f"judge.stages has no {stage}. Choose from: {', '.join(STAGES)}.")
    return settings

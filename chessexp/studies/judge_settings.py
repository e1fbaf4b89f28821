"""The settings under `judge`, checked before any run is trained or judged."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import yaml

from chessexp.datamodules.filters import whole_number
from chessexp.errors import ChessexpError
from chessexp.evaluation.analyst import MAX_NODES
from chessexp.evaluation.matches import MAX_GAMES
from chessexp.studies.judgements import STAGES
from chessexp.training.overrides import from_grammar, parse_override

_LOWEST = {
    "max_games": 1,
    "skip_plies": 0,
    "book_games": 1,
    "opening_lines": 0,
    "match_games": 2,
    "collapse_positions": 1,
    "collapse_nodes": 1,
    "seed": 0,
}
_HIGHEST = {"match_games": MAX_GAMES, "collapse_nodes": MAX_NODES}
_MAY_BE_NULL = ("max_games", "book_games")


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


def judge_settings(judge: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with the defaults filled in, having checked each."""
    defaults = yaml.safe_load((files("chessexp.conf") / "judge" / "default.yaml").read_bytes())
    if unknown := judge.keys() - defaults.keys():
        raise ChessexpError(f"judge has no key {min(unknown)}. Use one of: {', '.join(defaults)}.")
    settings = defaults | dict(judge)
    for key, lowest in _LOWEST.items():
        if settings[key] is not None or key not in _MAY_BE_NULL:
            settings[key] = whole_number(f"judge.{key}", settings[key], lowest)
    for key, highest in _HIGHEST.items():
        if settings[key] > highest:
            raise ChessexpError(f"judge.{key}={settings[key]} is too many. Use at most {highest}.")
    stages = settings["stages"] or []
    settings["stages"] = [stages] if isinstance(stages, str | int | float) else list(stages)
    for stage in settings["stages"]:
        if stage not in STAGES:
            raise ChessexpError(f"judge.stages has no {stage}. Choose from: {', '.join(STAGES)}.")
    if settings["play_for"] not in (None, "win", "draw", "loss"):
        raise ChessexpError(
            f"judge.play_for={settings['play_for']} is unknown. Use win, draw, loss or null."
        )
    for key in ("games", "book", "opponent", "device"):
        if settings[key] is not None or key in ("opponent", "device"):
            settings[key] = str(settings[key])
    return settings

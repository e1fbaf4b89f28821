"""Choosing the games of a block by their tags, before any move is parsed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chessexp.config.data import PrepareSettings
from chessexp.datamodules.preparing.blocks import MAX_GAME_BYTES, oversize_error
from chessexp.datamodules.preparing.skimming import Outline, are_exported, read_exported
from chessexp.datamodules.preparing.skips import Skip, skip_game
from chessexp.notation.clocks import (
    from_minutes,
    surely_gives_seconds,
    true_time_control,
)
from chessexp.notation.games import Place
from chessexp.notation.parsing import Fault, Reason
from chessexp.notation.pgn import GameText, number_games
from chessexp.notation.tags import has_bot, is_standard_chess, read_rating
from chessexp.notation.text import decode_lines
from chessexp.notation.time_controls import time_control_names

_TERMINATIONS = {"abandoned": Reason.ABANDONED, "rules infraction": Reason.RULES_INFRACTION}


class Candidate(NamedTuple):
    """A wanted game, whose moves may yet prove bad."""

    place: Place
    text: GameText


def sift_block(
    text: bytes, place: Place, settings: PrepareSettings
) -> tuple[list[Candidate], list[Skip]]:
    """Return the block's wanted games and the others. `place` is where the block begins."""
    outline = Outline(text)
    lines = outline.first_lines + place.line
    coins = np.random.default_rng([settings.sample_seed, place.part, place.block])
    candidates, skips = [], []
    undecided = np.ones(len(lines), np.bool_)
    for reason, rejected in _skim(text, outline, settings, coins):
        if rejected_lines := lines[rejected & undecided].tolist():
            skips.append(Skip(place._replace(line=rejected_lines[0]), reason, rejected_lines))
            undecided &= ~rejected

    stretches = [
        x[undecided].tolist() for x in (outline.starts, outline.ends, lines, outline.plain)
    ]
    stretches.append(are_exported(text, outline.starts, undecided).tolist())
    for start, end, first_line, plain, is_exported in zip(*stretches, strict=True):
        decoded = decode_lines(text[start:end])
        exported = read_exported(decoded) if is_exported else None
        for line, game in (
            [(first_line, exported)] if exported else number_games(decoded, first_line)
        ):
            if game.end - game.start > MAX_GAME_BYTES:
                raise oversize_error(place.file, line)
            here = Place(place.part, place.block, line, place.file)
            fault = _objection(game.tags, settings, game.moves) or game.fault
            if not fault and not plain and coins.random() >= settings.sample_fraction:
                fault = Fault(Reason.NOT_SAMPLED)
            if fault:
                skips.append(skip_game(here, fault))
            else:
                candidates.append(Candidate(here, game))
    return candidates, skips


def _skim(
    text: bytes, outline: Outline, settings: PrepareSettings, coins: np.random.Generator
) -> Iterator[tuple[Reason, NDArray[np.bool_]]]:
    """Yield the plain games that are surely unwanted, in the order of `_objection`'s tests."""
    rated_enough = outline.plain
    if least := settings.min_elo:
        white, black = outline.ratings("WhiteElo"), outline.ratings("BlackElo")
        yield Reason.BELOW_MIN_ELO, (white > 0) & (white < least) | (black > 0) & (black < least)
        rated_enough = (white >= least) & (black >= least)
    if settings.time_controls:
        yield Reason.TIME_CONTROL, _skim_speeds(text, outline, rated_enough, settings.time_controls)
    if settings.sample_fraction < 1:
        unlucky = coins.random(len(outline.plain)) >= settings.sample_fraction
        yield Reason.NOT_SAMPLED, outline.plain & unlucky


def _skim_speeds(
    text: bytes, outline: Outline, among: NDArray[np.bool_], speeds: list[str]
) -> NDArray[np.bool_]:
    """Tell the games whose time control is surely unwanted, be its tag in seconds or minutes."""
    tags, indices = outline.short_values("TimeControl")
    as_seconds = np.array([tag is not None and _is_unwanted(tag, speeds) for tag in tags])
    as_minutes = np.array([_is_unwanted(from_minutes(tag), speeds) for tag in tags])
    unwanted = among & as_seconds[indices]
    doubtful = np.flatnonzero(unwanted & ~as_minutes[indices])
    games = (column[doubtful].tolist() for column in (indices, outline.starts, outline.ends))
    unwanted[doubtful] = [
        surely_gives_seconds(tags[index], text, start, end)
        for index, start, end in zip(*games, strict=True)
    ]
    return unwanted


def _is_unwanted(time_control: str | None, speeds: list[str]) -> bool:
    return time_control_names(time_control).isdisjoint(speeds)


def _objection(tags: dict[str, str], settings: PrepareSettings, moves: str = "") -> Fault | None:
    least, speeds = settings.min_elo, settings.time_controls
    white, black = read_rating(tags.get("WhiteElo")), read_rating(tags.get("BlackElo"))
    if (white and white < least) or (black and black < least):
        return Fault(Reason.BELOW_MIN_ELO)
    if speeds and _is_unwanted(true_time_control(tags.get("TimeControl"), moves), speeds):
        return Fault(Reason.TIME_CONTROL)
    if least and not (white and black):
        return Fault(Reason.NO_RATING)
    if (variant := tags.get("Variant")) and not is_standard_chess(variant):
        return Fault(Reason.VARIANT, variant)
    if not settings.keep_bots and has_bot(tags):
        return Fault(Reason.BOT)
    ending = _TERMINATIONS.get(tags.get("Termination", "").strip().lower())
    return Fault(ending) if ending and not settings.keep_abandoned else None

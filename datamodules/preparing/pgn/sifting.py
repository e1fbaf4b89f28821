"""Choosing the games of a block by their tags, before any move is parsed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chessexp.config.preparing import PrepareSettings
from chessexp.datamodules.preparing.pgn.blocks import MAX_GAME_BYTES, oversize_error
from chessexp.datamodules.preparing.pgn.export_format import are_exported, read_exported
from chessexp.datamodules.preparing.pgn.skimming import Outline
from chessexp.datamodules.preparing.pgn.skips import Fault, Place, Reason, Skip, skip_game
from chessexp.datamodules.preparing.pgn.splitting import GameText, split_games
from chessexp.datamodules.preparing.pgn.tags import is_standard_chess, read_rating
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
    for reason, rejected in _skim(outline, settings, coins):
        if rejected_lines := lines[rejected & undecided].tolist():
            skips.append(Skip(place._replace(line=rejected_lines[0]), reason, rejected_lines))
            undecided &= ~rejected

    stretches = [
        x[undecided].tolist() for x in (outline.starts, outline.ends, lines, outline.plain)
    ]
    stretches.append(are_exported(text, outline.starts, undecided).tolist())
    for start, end, line, plain, is_exported in zip(*stretches, strict=True):
        decoded, counted = text[start:end].decode(errors="replace"), 0
        exported = read_exported(decoded) if is_exported else None
        for game in [exported] if exported else split_games(decoded):
            line += decoded.count("\n", counted, game.start)
            counted = game.start
            if game.end - game.start > MAX_GAME_BYTES:
                raise oversize_error(place.file, line)
            here = Place(place.part, place.block, line, place.file)
            fault = _objection(game.tags, settings) or game.fault
            if not fault and not plain and coins.random() >= settings.sample_fraction:
                fault = Fault(Reason.NOT_SAMPLED)
            if fault:
                skips.append(skip_game(here, fault))
            else:
                candidates.append(Candidate(here, game))
    return candidates, skips


def _skim(
    outline: Outline, settings: PrepareSettings, coins: np.random.Generator
) -> Iterator[tuple[Reason, NDArray[np.bool_]]]:
    """Yield the plain games that are surely unwanted, in the order of `_objection`'s tests."""
    rated_enough = outline.plain
    if least := settings.min_elo:
        white, black = outline.ratings("WhiteElo"), outline.ratings("BlackElo")
        yield Reason.BELOW_MIN_ELO, (white > 0) & (white < least) | (black > 0) & (black < least)
        rated_enough = (white >= least) & (black >= least)
    if settings.time_controls:
        values, indices = outline.short_values("TimeControl")
        unwanted = [
            value is not None and time_control_names(value).isdisjoint(settings.time_controls)
            for value in values
        ]
        yield Reason.TIME_CONTROL, rated_enough & np.array(unwanted)[indices]
    if settings.sample_fraction < 1:
        unlucky = coins.random(len(outline.plain)) >= settings.sample_fraction
        yield Reason.NOT_SAMPLED, outline.plain & unlucky


def _objection(tags: dict[str, str], settings: PrepareSettings) -> Fault | None:
    least, speeds = settings.min_elo, settings.time_controls
    white, black = read_rating(tags.get("WhiteElo")), read_rating(tags.get("BlackElo"))
    if (white and white < least) or (black and black < least):
        return Fault(Reason.BELOW_MIN_ELO)
    if speeds and time_control_names(tags.get("TimeControl")).isdisjoint(speeds):
        return Fault(Reason.TIME_CONTROL)
    if least and not (white and black):
        return Fault(Reason.NO_RATING)
    if (variant := tags.get("Variant")) and not is_standard_chess(variant):
        return Fault(Reason.VARIANT, variant)
    if not settings.keep_bots and _has_bot(tags):
        return Fault(Reason.BOT)
    ending = _TERMINATIONS.get(tags.get("Termination", "").strip().lower())
    return Fault(ending) if ending and not settings.keep_abandoned else None


def _has_bot(tags: dict[str, str]) -> bool:
    titles = f"{tags.get('WhiteTitle')} {tags.get('BlackTitle')}"
    return "BOT" in titles.upper() or "program" in (tags.get("WhiteType"), tags.get("BlackType"))

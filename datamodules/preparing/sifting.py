"""Filtering a block's games by their tags, before any move is parsed, and counting the skipped."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chessexp.config.data import PrepareSettings
from chessexp.datamodules.preparing.blocks import MAX_GAME_BYTES, oversize_error
from chessexp.datamodules.preparing.skimming import Outline, are_exported, read_exported
from chessexp.errors import ChessexpError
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
_ELO_TAGS = ("WhiteElo", "BlackElo")
REMEDIES = {
    Reason.BELOW_MIN_ELO: "Lower data.min_elo",
    Reason.NO_RATING: "Set data.min_elo=0 to keep games without ratings",
    Reason.TIME_CONTROL: "Widen data.time_controls, or set it to null",
    Reason.NOT_SAMPLED: "Raise data.sample_fraction",
    Reason.BOT: "Set data.keep_bots=true",
    Reason.ABANDONED: "Set data.keep_abandoned=true",
    Reason.RULES_INFRACTION: "Set data.keep_abandoned=true",
    Reason.VARIANT: "Use games of standard chess",
    Reason.UNREADABLE_MOVE: "Export the games with the English piece letters K, Q, R, B and N",
    Reason.CUT_OFF: "Fetch the whole file, or end the last game with its result",
}
_EXAMPLES_PER_REASON = 5
_WITHOUT_EXAMPLES = (Reason.BELOW_MIN_ELO, Reason.TIME_CONTROL, Reason.NOT_SAMPLED)


class Skip(NamedTuple):
    """One or more games of a block that were left out for the same reason."""

    place: Place  # of the first
    reason: Reason
    lines: Sequence[int]  # on which each begins
    detail: str = ""

    def describe(self) -> str:
        where = f"{self.place.file}, line {self.place.line}"
        return f"{where}: {self.detail!r}" if self.detail else where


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
    rng = np.random.default_rng([settings.sample_seed, place.part, place.block])
    candidates, skips = [], []
    undecided = np.ones(len(lines), np.bool_)
    for reason, rejected in _skim(text, outline, settings, rng):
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
            if settings.assumed_elo:
                unrated = (tag for tag in _ELO_TAGS if not read_rating(game.tags.get(tag)))
                game.tags |= dict.fromkeys(unrated, str(settings.assumed_elo))
            fault = _reason_to_skip(game.tags, settings, game.moves) or game.fault
            if not fault and not plain and rng.random() >= settings.sample_fraction:
                fault = Fault(Reason.NOT_SAMPLED)
            if fault:
                skips.append(skip_game(here, fault))
            else:
                candidates.append(Candidate(here, game))
    return candidates, skips


def _skim(
    text: bytes, outline: Outline, settings: PrepareSettings, rng: np.random.Generator
) -> Iterator[tuple[Reason, NDArray[np.bool_]]]:
    """Yield the plain games that are surely unwanted, in the order of `_reason_to_skip`."""
    rated_enough = outline.plain
    if least := settings.min_elo:
        white, black = map(outline.ratings, _ELO_TAGS)
        yield Reason.BELOW_MIN_ELO, (white > 0) & (white < least) | (black > 0) & (black < least)
        rated_enough = (white >= least) & (black >= least)
    if settings.time_controls:
        yield Reason.TIME_CONTROL, _skim_speeds(text, outline, rated_enough, settings.time_controls)
    if settings.sample_fraction < 1:
        not_sampled = rng.random(len(outline.plain)) >= settings.sample_fraction
        yield Reason.NOT_SAMPLED, outline.plain & not_sampled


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


def _reason_to_skip(
    tags: dict[str, str], settings: PrepareSettings, moves: str = ""
) -> Fault | None:
    least, speeds = settings.min_elo, settings.time_controls
    white, black = (read_rating(tags.get(tag)) for tag in _ELO_TAGS)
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


def skip_game(place: Place, fault: Fault) -> Skip:
    return Skip(place, fault.reason, (place.line,), fault.detail)


def count_skips(
    skips: Iterable[Skip],
    counts: dict[str, int],
    examples: dict[str, list[str]],
    before: Place | None = None,
) -> None:
    """Add the skipped games, or those that come before a place, to the counts and examples."""
    for skip in sorted(skips, key=lambda skip: skip.place):
        if before and skip.place >= before:
            break
        shares_block = before and skip.place[:2] == before[:2]
        games = bisect_left(skip.lines, before.line) if before and shares_block else len(skip.lines)
        reason = skip.reason.value
        counts[reason] = counts.get(reason, 0) + games
        if reason not in _WITHOUT_EXAMPLES:
            known = examples.setdefault(reason, [])
            if len(known) < _EXAMPLES_PER_REASON:
                known.append(skip.describe())


def describe_skips(counts: Mapping[str, int], examples: Mapping[str, list[str]]) -> list[str]:
    """Return a phrase for each reason, the commonest first."""
    return [
        f"{counts[reason]:,} {reason}"
        + "".join(f" (first: {x})" for x in examples.get(reason, [])[:1])
        for reason in sorted(counts, key=counts.__getitem__, reverse=True)
    ]


def no_games_error(
    source: Sequence[str], counts: Mapping[str, int], examples: Mapping[str, list[str]]
) -> ChessexpError:
    names = ", ".join(source)
    if not counts:
        return ChessexpError(
            f"{names} holds no games. Give a PGN file: unpack a tar or 7z archive first, "
            "and export a ChessBase or Scid database as PGN."
        )
    commonest = Reason(max(counts, key=counts.__getitem__))
    return ChessexpError(
        f"No usable game in {names}. Skipped: {'; '.join(describe_skips(counts, examples))}. "
        f"{REMEDIES.get(commonest, 'Correct the games, or give another file')}."
    )

"""The games that were left out: where they were, their counts, and what to tell the user."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from chessexp.errors import ChessexpError
from chessexp.notation.games import Place
from chessexp.notation.parsing import Fault, Reason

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
_UNSURPRISING = (Reason.BELOW_MIN_ELO, Reason.TIME_CONTROL, Reason.NOT_SAMPLED)


class Skip(NamedTuple):
    """One or more games of a block that were left out for the same reason."""

    place: Place  # of the first
    reason: Reason
    lines: Sequence[int]  # on which each begins
    detail: str = ""

    def describe(self) -> str:
        where = f"{self.place.file}, line {self.place.line}"
        return f"{where}: {self.detail!r}" if self.detail else where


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
        if reason not in _UNSURPRISING:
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

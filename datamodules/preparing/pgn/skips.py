"""Why a game is left out, and where it was."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """The keys of a manifest's `skipped`."""

    BELOW_MIN_ELO = "below_min_elo"
    NO_RATING = "no_rating"
    TIME_CONTROL = "time_control"
    NOT_SAMPLED = "not_sampled"
    BOT = "bot"
    ABANDONED = "abandoned"
    RULES_INFRACTION = "rules_infraction"
    VARIANT = "variant"
    BAD_TAG = "bad_tag"
    BAD_FEN = "bad_fen"
    NO_MOVES = "no_moves"
    ILLEGAL_MOVE = "illegal_move"
    UNREADABLE_MOVE = "unreadable_move"
    NULL_MOVE = "null_move"
    UNBALANCED = "unbalanced_brackets"
    CUT_OFF = "cut_off"
    TOO_LONG = "too_long"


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


class Fault(Exception):
    """What is wrong with one game. It never leaves the reader: the game is skipped."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        self.reason = reason
        self.detail = detail if len(detail) <= 100 else f"{detail[:100]}..."


class Place(NamedTuple):
    """Places sort in the order of the source."""

    part: int
    block: int
    line: int
    file: str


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

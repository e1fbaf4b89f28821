"""Why a game is left out, and where it was."""

from collections.abc import Sequence
from typing import NamedTuple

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

"""The fit that `rating` needs. It lies beside the weights, and holds for those alone."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from chessexp.config.stored import read_stored
from chessexp.errors import ChessexpError
from chessexp.evaluation.rating.evidence import Side
from chessexp.evaluation.rating.formula import Formula
from chessexp.files import write_json
from chessexp.players.backends import model_file, weights_digest
from chessexp.players.built_in import weights_of

FORMAT_VERSION = 1
FIT_SUFFIX = ".rating.json"


@dataclass(frozen=True)
class RatingFit:
    weights_sha256: str
    games: int
    untimed: Formula
    timed: Formula | None = None  # if enough of the games had a time control

    def formula(self, sides: Sequence[Side]) -> Formula:
        is_timed = any(side.seconds is not None for side in sides)
        return self.timed if self.timed and is_timed else self.untimed


class FitFile:
    """Where the fit of `model` lies: at `path`, or else beside its weights."""

    def __init__(self, model: str, path: Path | None = None) -> None:
        weights = model_file(weights_of(model))
        self.model, self.digest = model, weights_digest(weights)
        self.path = path.expanduser() if path else weights.with_suffix(FIT_SUFFIX)
        where = ["--fit-file", str(path)] if path else []
        command = ["chessexp", "rating", "RATED.pgn", "--fit", "--model", model, *where]
        self._remedy = f"Make one from games with ratings: {shlex.join(command)}"

    def read(self) -> RatingFit:
        fit = read_stored(self.path, RatingFit, FORMAT_VERSION, remedy=self._remedy)
        if fit is None:
            raise ChessexpError(f"{self.model} has no rating fit at {self.path}. {self._remedy}")
        if fit.weights_sha256 != self.digest:
            raise ChessexpError(f"The fit {self.path} was made for other weights. {self._remedy}")
        return fit

    def write(self, fit: RatingFit) -> None:
        fields: dict[str, Any] = TypeAdapter(RatingFit).dump_python(fit)
        write_json(self.path, {"format_version": FORMAT_VERSION, **fields})

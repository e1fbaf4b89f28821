"""What a model's calibration found: how strongly it plays under each of a few settings."""

import json
from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from chessexp.errors import ChessexpError, one_line
from chessexp.models.model_paths import STRENGTH_SUFFIX
from chessexp.players.backends import WEIGHTS_DIGEST, Backend, model_file, weights_digest
from chessexp.players.settings import ELO_RANGE

FORMAT_VERSION = 1


class Level(NamedTuple):
    rating: int  # whom it imitates
    temperature: float
    nodes: int


class Rung(NamedTuple):
    elo: float
    level: Level


def level_for(rungs: Sequence[Rung], elo: float) -> Level:
    """Return the level between two rungs. Strength goes with the logarithm of the nodes.

    >>> level_for([Rung(1800, Level(1800, 0.2, 4)), Rung(2000, Level(2000, 0.0, 16))], 1900)
    Level(rating=1900, temperature=0.1, nodes=8)
    """
    low, high = elo_limits(rungs)
    if not low <= elo <= high:
        raise ChessexpError(f"This model cannot play at elo {elo}. Use {low} to {high}.")
    above = min(max(bisect([rung.elo for rung in rungs], elo), 1), len(rungs) - 1)
    (start, weaker), (end, stronger) = rungs[above - 1 : above + 1]
    share = (elo - start) / (end - start)
    return Level(
        round(weaker.rating + share * (stronger.rating - weaker.rating)),
        round(weaker.temperature + share * (stronger.temperature - weaker.temperature), 3),
        round(weaker.nodes * (stronger.nodes / weaker.nodes) ** share),
    )


def elo_limits(rungs: Sequence[Rung]) -> tuple[int, int]:
    """Return the part of `ELO_RANGE` that the model was seen to cover, or all that it covers."""
    weakest, strongest = round(rungs[0].elo), round(rungs[-1].elo)
    low, high = max(ELO_RANGE[0], weakest), min(ELO_RANGE[1], strongest)
    return (low, high) if low < high else (weakest, strongest)


def table_path(model: Path) -> Path:
    """Return where the table of a model file, or of its graph, lies."""
    return model.with_suffix(STRENGTH_SUFFIX)


def read_rungs(path: Path, weights_digest: str | None) -> list[Rung]:
    """Return a table's rungs, the weakest first, if it was made for these weights."""
    again = "Run `chessexp calibrate` on the model again."
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise ChessexpError(f"{path} was written by a newer chessexp. Upgrade chessexp.")
        if stored["weights_sha256"] != weights_digest:
            raise ChessexpError(f"{path} was made for other weights. {again}")
        rungs = [
            Rung(round(r["elo"]), Level(int(r["rating"]), float(r["temperature"]), int(r["nodes"])))
            for r in stored["rungs"]
        ]
        if len(rungs) < 2 or not all(a.elo < b.elo for a, b in pairwise(rungs)):
            raise ValueError("its rungs do not rise")
        if min(rung.level.nodes for rung in rungs) < 1:
            raise ValueError("a rung has no nodes")
    except ChessexpError:
        raise
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ChessexpError(f"{path} is damaged ({one_line(error)[:100]}). {again}") from error
    return rungs


def find_rungs(model: Path, backend: Backend) -> list[Rung]:
    """Return the rungs of a model file, a graph or a folder, which `backend` runs."""
    if not (path := table_path(model_file(model))).is_file():
        raise ChessexpError(
            "This model has not been calibrated, so it has no elo. Run `chessexp calibrate` on it, "
            "or set rating, temperature and nodes yourself."
        )
    return read_rungs(path, digest_of(model, backend))


def digest_of(model: Path, backend: Backend) -> str:
    """Return the digest of the weights, which a graph remembers."""
    return (backend.metadata or {}).get(WEIGHTS_DIGEST) or weights_digest(model_file(model))

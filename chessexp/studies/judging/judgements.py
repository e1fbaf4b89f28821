"""What judging leaves in a run folder: one file a stage, with its results by game."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chessexp.config.stored import Damaged, read_stored
from chessexp.files import write_text

FORMAT_VERSION = 1
STAGES = ("move_matching", "openings", "match", "collapse")

Tallies = dict[str, dict[str, list[float]]]  # metric, then game, then [total, count]


@dataclass(frozen=True)
class Judgement:
    model: str | None  # the digest of the weights that were judged
    play_for: str | None
    exam: dict[str, Any]  # equal for runs that were asked the same questions
    engine: str | None
    summary: dict[str, Any]  # what the stage's own command prints with --json
    tallies: Tallies


def model_digest(run_folder: Path) -> str | None:
    try:
        with (run_folder / "model.safetensors").open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except FileNotFoundError:
        return None


def write_judgement(run_folder: Path, stage: str, judgement: Judgement) -> None:
    stored = {"format_version": FORMAT_VERSION, **vars(judgement)}
    write_text(_path(run_folder, stage), json.dumps(stored, allow_nan=False) + "\n")


def read_judgement(run_folder: Path, stage: str) -> Judgement | None:
    """Return the stage's result, or None if it is missing or damaged and must be made again."""
    try:
        return read_stored(_path(run_folder, stage), Judgement, FORMAT_VERSION)
    except Damaged:
        return None


def _path(run_folder: Path, stage: str) -> Path:
    return run_folder / "judged" / f"{stage}.json"

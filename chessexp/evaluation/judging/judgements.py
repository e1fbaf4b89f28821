"""What judging leaves in a run folder: one file a stage, with its results by game."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chessexp.caching import digest_file
from chessexp.config.judging import STAGES as STAGES
from chessexp.config.stored import Damaged, read_stored
from chessexp.evaluation.measures.tallies import Tallies as Tallies
from chessexp.files import write_text

FORMAT_VERSION = 1
SETTINGS_FILE = "judged/settings.json"


@dataclass(frozen=True)
class Judgement:
    model: str | None  # the digest of the weights that were judged
    play_for: str | None
    exam: dict[str, Any]  # equal for runs that were asked the same questions
    engine: str | None
    summary: dict[str, Any]  # what the stage's own command prints with --json
    tallies: Tallies
    lower_is_better: list[str] = field(default_factory=list)  # metrics
    slices: dict[str, dict[str, Tallies]] = field(default_factory=dict)  # by column, then label
    # A digest of what else the result rests on, such as the games' clocks. Files without it
    # were made when no player could read those.
    details: str | None = None


def model_digest(run_folder: Path) -> str | None:
    return digest_file(run_folder / "model.safetensors")


def write_judgement(run_folder: Path, stage: str, judgement: Judgement) -> None:
    stored = {"format_version": FORMAT_VERSION, **vars(judgement)}
    write_text(_path(run_folder, stage), json.dumps(stored, allow_nan=False) + "\n")


def read_judgement(run_folder: Path, stage: str) -> Judgement | None:
    """Return the stage's result, or None if it is missing or damaged and must be made again."""
    try:
        return read_stored(_path(run_folder, stage), Judgement, FORMAT_VERSION)
    except Damaged:
        return None


def forget_judgement(run_folder: Path, stage: str) -> None:
    _path(run_folder, stage).unlink(missing_ok=True)


def judged_stages(run_folder: Path) -> list[str]:
    """Return the stages that the folder has a file for: the default ones, then by name."""
    files = set(run_folder.glob("judged/[!.]*.json")) - {run_folder / SETTINGS_FILE}
    stages = {file.stem for file in files}
    return [stage for stage in STAGES if stage in stages] + sorted(stages.difference(STAGES))


def _path(run_folder: Path, stage: str) -> Path:
    return run_folder / "judged" / f"{stage}.json"

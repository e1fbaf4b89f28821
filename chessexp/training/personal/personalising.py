"""`personalise`: from one person's games to a model of them, measured before and after."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from chessexp.caching import digest
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import GameSource, load_games
from chessexp.evaluation.move_matching import MoveMatching, match_moves
from chessexp.evaluation.people import moment_of, oldest_first, plies_of
from chessexp.evaluation.pgn_export import as_pgn, write_games
from chessexp.files import atomic_path, write_json
from chessexp.models.model_paths import MODEL_FILE
from chessexp.players.backends import model_file, weights_digest
from chessexp.players.built_in import weights_of
from chessexp.players.loading import load_player
from chessexp.training.personal.gain import compare
from chessexp.training.personal.lessons import describe_person, divide
from chessexp.training.run_folder import RECORD_FILE

FORMAT_VERSION = 1
REPORT_FILE = "personal.json"
HELD_OUT_FILE = "held-out.pgn"


def personalise(
    games: GameSource,
    name: str,
    output: str | os.PathLike[str],
    *,
    model: str = "pretrained",
    held_out: int | None = None,
    max_games: int = 1000,
    newest_first: bool = False,
    rating: int | None = None,
    passes: int = 2,
    seed: int = 1,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Write a model of the player `name` into the folder `output`, and return its report.

    It uses their latest `max_games`. `newest_first` tells the order of games without dates.
    """
    folder, weights = Path(output).expanduser(), model_file(weights_of(model))
    _require_usable(folder, weights)
    played = [game for game in load_games(games, person=name) if plies_of(game, name)]
    distinct = oldest_first(played, newest_first=newest_first)
    own = distinct[-max_games:]
    division = divide(own, name, held_out)
    person = describe_person(own, name, division, rating)
    asked = [weights_digest(weights), division, person, passes, seed]
    request = digest(repr(asked).encode())
    if not overwrite:
        _require_no_other_model(folder, request)

    # The person's rating stands in where a game has none, for the first model as for theirs.
    rated = [
        replace(g, white_elo=g.white_elo or person.rating, black_elo=g.black_elo or person.rating)
        for g in division.held_out
    ]

    def matching(spec: str | Path) -> MoveMatching:
        with load_player(spec) as player:
            return match_moves(player, rated, skip_plies=0, person=name)

    before = matching(model)
    from chessexp.training.personal.teaching import teach  # only now, since Lightning takes seconds

    with tempfile.TemporaryDirectory(prefix="chessexp-personalise-") as scratch:
        taught = Path(scratch, MODEL_FILE)
        kept = teach(weights, division, person, taught, passes=passes, seed=seed, request=request)
        report = compare(before, matching(taught)) | {
            "player": person.name,
            "rating": person.rating,
            "games_taught": len(division.taught),
            "games_to_stop_by": len(division.stopping),
            "games_left_out": len(distinct) - len(own),
            "duplicates": len(played) - len(distinct),
            "dated": len({moment_of(game) for game in own} - {()}) > 1,
            "passes": kept,
            "repertoire_positions": len(person.repertoire),
        }
        (folder / REPORT_FILE).unlink(missing_ok=True)  # never beside another model than its own
        with atomic_path(folder / MODEL_FILE) as partial:
            shutil.copyfile(taught, partial)
    write_games(folder / HELD_OUT_FILE, map(as_pgn, division.held_out))
    write_json(folder / REPORT_FILE, {"format_version": FORMAT_VERSION, **report})
    return report | {"output": str(folder)}


def _require_usable(folder: Path, weights: Path) -> None:
    if not weights.is_file():
        raise ChessexpError(f"There are no weights at {weights}. Give another --model.")
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ChessexpError(f"{nearest} is not a folder to write in. Give another --output.")
    if (folder / RECORD_FILE).exists() or (folder / MODEL_FILE).resolve() == weights.resolve():
        raise ChessexpError(
            f"{folder} holds a run, or the model to start from. Give another --output."
        )


def _require_no_other_model(folder: Path, request: str) -> None:
    """The same command may run again, since it loses nothing."""
    if (folder / MODEL_FILE).exists():
        from chessexp.models.model_file import load_model

        if load_model(folder).training.get("request") != request:
            raise ChessexpError(
                f"{folder} holds another model. Use a new folder, or add --overwrite."
            )

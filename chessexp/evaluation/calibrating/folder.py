"""Calibrating the model that a `PLAYER` names, and writing its table beside it."""

import shutil
from pathlib import Path
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.evaluation.calibrating.calibration import ANCHOR, Calibration
from chessexp.evaluation.calibrating.likeness import human_moves
from chessexp.evaluation.game_sources import GameSource, load_games
from chessexp.files import atomic_path, write_json
from chessexp.models.model_paths import GRAPH_SUFFIX, MODEL_FILE, PRETRAINED_PATH
from chessexp.players import built_in
from chessexp.players.backends import model_file, weights_digest
from chessexp.players.loading import PRETRAINED, resolve_player
from chessexp.players.network import open_network
from chessexp.players.strength import digest_of, table_path


def calibrate(
    spec: str,
    output: Path | None = None,
    *,
    games: int = 200,
    human_games: GameSource | None = None,
    positions: int = 4000,
) -> dict[str, Any]:
    """Write the model's table of strengths, and return it with the `player` that now has it.

    With `output`, and for a model that is not the user's own file, a copy is calibrated.
    """
    found = resolve_player(spec)
    is_graph = found.path and not found.settings and found.path.suffix.lower() == GRAPH_SUFFIX
    model = found.path if found.path and is_graph else built_in.weights_of(spec)
    people = None
    if human_games is not None:
        people = human_moves(load_games(human_games, split="train"), ANCHOR, positions)
    player = open_network(model, spec, prefer_graph=True)
    digest = digest_of(model, player.backend)
    if output is not None or found.path is None:
        model = _copy(model_file(model), output or Path("outputs", "calibrated", digest[:8]))

    table = table_path(model_file(model))
    calibration = Calibration(player, digest, table.with_suffix(".work"), games)
    if people is not None:
        result = calibration.by_blunders(people)
    else:
        reference = open_network(PRETRAINED_PATH, PRETRAINED, prefer_graph=True)
        result = calibration.by_reference(reference, weights_digest(PRETRAINED_PATH))
    write_json(table, result)
    return result | {"player": str(model), "table": str(table)}


def _copy(model: Path, folder: Path) -> Path:
    """Copy the weights and the graph, whichever exist, but never over another model."""
    kinds = (Path(MODEL_FILE).suffix, GRAPH_SUFFIX)
    pairs = [(model.with_suffix(kind), (folder / MODEL_FILE).with_suffix(kind)) for kind in kinds]
    if model.suffix not in kinds:
        raise ChessexpError(f"{model} is no model file. Run `chessexp export` on it first.")
    for source, copy in pairs:
        if copy.exists() and not (source.exists() and copy.read_bytes() == source.read_bytes()):
            raise ChessexpError(f"{folder} holds another model. Give --output a new folder.")
    for source, copy in pairs:
        if source.exists() and not copy.exists():
            with atomic_path(copy) as partial:
                shutil.copyfile(source, partial)
    return folder

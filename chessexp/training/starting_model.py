"""The network a run starts from: seeded random weights, or the finished model `init_from` names."""

from pathlib import Path

import torch
from torch import nn

from chessexp.config.compose import Config
from chessexp.errors import ChessexpError
from chessexp.models.model_file import MODEL_FILE, PRETRAINED_PATH, load_model
from chessexp.models.registry import build_model


def adopt_architecture(config: Config) -> None:
    """With `init_from`, take the model's settings from its file, and refuse others stated too."""
    source = config["init_from"]
    if source is None:
        return
    path = Path(PRETRAINED_PATH if source == "pretrained" else source).expanduser()
    stored = dict(load_model(path).settings)
    stated = set()
    for key in config["run"]["stated"]:
        group, _, setting = key.partition(".")
        if group in ("model", "size"):
            stated |= {setting} if setting else {"name"} if group == "model" else {*config["size"]}
    for key in sorted(stated):
        if config["model"].get(key) != stored.get(key):
            raise ChessexpError(
                f"init_from={source} has model.{key}={stored.get(key)}, not "
                f"{config['model'].get(key)}. Leave model and size out: they come from the file."
            )
    config["model"] = stored
    config["size"] = {key: stored.get(key) for key in config["size"]}
    config["init_from"] = str((path / MODEL_FILE if path.is_dir() else path).resolve())


def starting_network(config: Config) -> nn.Module:
    if config["init_from"] is not None:
        return load_model(Path(config["init_from"])).network.train()
    torch.manual_seed(config["seed"])
    return build_model(config["model"])

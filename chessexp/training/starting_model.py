"""The network a run starts from: seeded random weights, `init_from`'s model or `ckpt_path`'s."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from chessexp.config.run_config import RunConfig, Size
from chessexp.config.training import OptimSettings
from chessexp.errors import ChessexpError
from chessexp.models.model_file import MODEL_FILE, checkpoint_settings, load_model, read_checkpoint
from chessexp.models.registry import (
    build_model,
    check_model_settings,
    find_architecture,
    setting_defaults,
    weight_shapes,
)
from chessexp.players.built_in import weights_of
from chessexp.players.loading import PRETRAINED


class Start(NamedTuple):
    config: RunConfig  # with the model's settings checked, or taken from the stored weights
    network: nn.Module


def starting_model(config: RunConfig) -> Start:
    """Build the network as it is at step 0. Given its own result, it returns the same."""
    if config.init_from is not None:
        return _from_weights(config, config.init_from)
    if config.add_layers and not _replaces_experiments_weights(config):
        raise ChessexpError(
            "add_layers deepens trained weights. Set init_from, or use size.layers."
        )
    if config.ckpt_path in (None, "last"):  # a run always continues from its last
        config = config.but(model=check_model_settings(config.model.to_dict()), ckpt_path=None)
    else:
        config = _from_checkpoint(config, Path(config.ckpt_path).expanduser().resolve())
    return Start(config.but(add_layers=0), _seeded(config.model.to_dict(), config.seed))


def _seeded(settings: dict[str, Any], seed: int) -> nn.Module:
    torch.manual_seed(seed)
    return build_model(settings)


def _from_weights(config: RunConfig, name: str) -> Start:
    is_player = name.partition(":")[0] in (PRETRAINED, "hf")
    path = weights_of(name) if is_player else Path(name).expanduser()
    trained = load_model(path)
    settings = _with_additions(config, trained.settings)
    is_deep_enough = (
        "size.layers" in config.run.chosen and settings.get("layers") == config.size.layers
    )
    if is_deep_enough and _replaces_experiments_weights(config):
        config = config.but(add_layers=0)
    if config.add_layers:
        settings = _deepened(settings, trained.network, config.add_layers)
    file = path / MODEL_FILE if path.is_dir() else path
    model = _stored_model(config, f"init_from={name}", settings)
    config = config.but(init_from=str(file.resolve()), **model)
    if settings == trained.settings:
        return Start(config, trained.network.train())
    grown = _seeded(settings, config.seed)
    grown.load_state_dict(grown.state_dict() | trained.network.state_dict())
    return Start(config, grown)


def _replaces_experiments_weights(config: RunConfig) -> bool:
    """An experiment's `add_layers` is for its own `init_from`, and may not suit the user's."""
    return "init_from" in config.run.stated and "add_layers" not in config.run.stated


def _with_additions(config: RunConfig, stored: dict[str, Any]) -> dict[str, Any]:
    """Let the user switch on each group of `addable_settings` of which the file has none on."""
    architecture, wanted = find_architecture(stored["name"]), config.model.to_dict()
    defaults = setting_defaults(architecture)
    chosen = _chosen_settings(config, defaults)
    added = {
        key: wanted[key]
        for group in getattr(architecture, "addable_settings", ())
        if all(stored.get(key, defaults.get(key)) == defaults.get(key) for key in group)
        for key in group
        if key in wanted and key in chosen
    }
    return check_model_settings(stored | added) if added else stored


def _deepened(stored: dict[str, Any], trained: nn.Module, more: int) -> dict[str, Any]:
    """Return the settings of a network with `more` layers, which has room for every weight."""
    layers = (setting_defaults(find_architecture(stored["name"])) | stored).get("layers")
    if isinstance(layers, int):
        deeper = check_model_settings(stored | {"layers": layers + more})
        room = weight_shapes(build_model(deeper).state_dict())
        if weight_shapes(trained.state_dict()).items() <= room.items():
            return deeper
    raise ChessexpError(
        f"add_layers cannot deepen a {stored['name']} model: that needs a `layers` setting which "
        "leaves the earlier weights their names and shapes. Leave add_layers out."
    )


def _chosen_settings(config: RunConfig, defaults: dict[str, Any]) -> set[str]:
    """`model=NAME` chooses the architecture, and any switch that this option turns on."""
    wanted, chosen = config.model.to_dict(), set()
    switched = {key for key in defaults if defaults[key] is False and wanted.get(key) is True}
    for key in config.run.chosen:
        group, _, setting = key.partition(".")
        if group in ("model", "size"):
            whole_group = {"name", *switched} if group == "model" else set(Size.model_fields)
            chosen |= {setting} if setting else whole_group
    return chosen


def _stored_model(config: RunConfig, source: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Return the file's `model` and `size`, unless the user stated others."""
    defaults = setting_defaults(find_architecture(stored["name"]))
    wanted, had = config.model.to_dict(), defaults | stored
    for key in sorted(_chosen_settings(config, defaults), key=lambda key: (key != "name", key)):
        if wanted.get(key) != had.get(key):
            raise ChessexpError(
                f"{source} has model.{key}={had.get(key)}, not {wanted.get(key)}. "
                "Leave model and size out: they come from the file."
            )
    return {"model": stored, "size": {key: stored.get(key) for key in Size.model_fields}}


def _from_checkpoint(config: RunConfig, path: Path) -> RunConfig:
    source, instead = f"ckpt_path={path}", f"init_from={path} takes its weights alone."
    if not path.is_file():
        raise ChessexpError(f"{source} is not a file. Give one from a run's checkpoints folder.")
    checkpoint = read_checkpoint(path)
    if "optimizer_states" not in checkpoint:
        raise ChessexpError(f"{source} has no optimiser to continue with. {instead}")
    stored = checkpoint_settings(path, checkpoint)
    # Lightning restores the optimiser's settings with its state, so others would have no effect.
    data = config.data.but(batch_size=stored["data"]["batch_size"])
    kept = {"optim": OptimSettings.of(stored["optim"]), "data": data}
    for group, section in kept.items():
        wanted = getattr(config, group)
        for key, value in section:
            is_stated = group in config.run.stated or f"{group}.{key}" in config.run.chosen
            if is_stated and getattr(wanted, key, None) != value:
                raise ChessexpError(f"{source} continues with {group}.{key}={value}. {instead}")
    is_own = config.run.dir and path.is_relative_to(config.folder.expanduser().resolve())
    model = _stored_model(config, source, stored["model"])
    return config.but(ckpt_path=None if is_own else str(path), **model, **kept)

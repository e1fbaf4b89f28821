"""The network a run starts from: seeded random weights, `init_from`'s model or `ckpt_path`'s."""

from pathlib import Path
from typing import Any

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
)
from chessexp.players.built_in import weights_of
from chessexp.players.loading import PRETRAINED


def with_starting_model(config: RunConfig) -> RunConfig:
    """Return the config with the model's settings checked, or taken from its first weights."""
    if config.init_from is not None:
        name = config.init_from
        path = _weights_named(name)
        trained = load_model(path)
        settings = _with_additions(config, trained.settings)
        if _has_its_depth(config, settings):
            config = config.but(add_layers=0)
        if config.add_layers:
            settings = _deepened(settings, trained.network, config.add_layers)
        stored = _stored_model(config, f"init_from={name}", settings)
        file = path / MODEL_FILE if path.is_dir() else path
        return config.but(init_from=str(file.resolve()), **stored)
    if config.ckpt_path not in (None, "last"):  # a run always continues from its last
        return _from_checkpoint(config, Path(config.ckpt_path).expanduser().resolve())
    return config.but(model=check_model_settings(config.model.to_dict()), ckpt_path=None)


def _weights_named(name: str) -> Path:
    """Take `pretrained`, `pretrained:VERSION` and `hf:OWNER/NAME` as a `PLAYER` does."""
    is_named = name.partition(":")[0] in (PRETRAINED, "hf")
    return weights_of(name) if is_named else Path(name).expanduser()


def _with_additions(config: RunConfig, stored: dict[str, Any]) -> dict[str, Any]:
    """Let the user switch on the architecture's `addable_settings`, if the file has none on."""
    architecture, wanted = find_architecture(stored["name"]), config.model.to_dict()
    addable, defaults = (
        getattr(architecture, "addable_settings", ()),
        setting_defaults(architecture),
    )
    chosen = [key for key in addable if f"model.{key}" in config.run.chosen]
    added = {key: wanted[key] for key in chosen if key in wanted}
    if not added or any(stored.get(key, defaults[key]) != defaults[key] for key in addable):
        return stored
    return check_model_settings(stored | added)


def _has_its_depth(config: RunConfig, stored: dict[str, Any]) -> bool:
    """An experiment's `add_layers` is not for other weights that are as deep as it asks."""
    is_asked = "size.layers" in config.run.chosen and "add_layers" not in config.run.stated
    is_replaced = "init_from" in config.run.stated
    return is_asked and is_replaced and stored.get("layers") == config.size.layers


def _deepened(stored: dict[str, Any], trained: nn.Module, more: int) -> dict[str, Any]:
    """Return the settings of a network with `more` layers, which has room for every weight."""
    layers = (setting_defaults(find_architecture(stored["name"])) | stored).get("layers")
    if isinstance(layers, int):
        deeper = check_model_settings(stored | {"layers": layers + more})
        if _shapes(trained).items() <= _shapes(build_model(deeper)).items():
            return deeper
    raise ChessexpError(
        f"add_layers cannot deepen a {stored['name']} model: that needs a `layers` setting which "
        "leaves the earlier weights their names and shapes. Leave add_layers out."
    )


def _shapes(network: nn.Module) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in network.state_dict().items()}


def _stored_model(config: RunConfig, source: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Return the file's `model` and `size`, unless the user stated others."""
    wanted, stated = config.model.to_dict(), set()
    for key in config.run.chosen:
        group, _, setting = key.partition(".")
        if group in ("model", "size"):
            whole_group = {"name"} if group == "model" else set(Size.model_fields)
            stated |= {setting} if setting else whole_group
    had = setting_defaults(find_architecture(stored["name"])) | stored
    for key in sorted(stated):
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
    kept = {"optim": OptimSettings.of(stored["optim"]), "data": config.data.but(**_batch(stored))}
    for group, section in kept.items():
        wanted = getattr(config, group)
        for key, value in section:
            is_stated = {group, f"{group}.{key}"} & set(config.run.stated)
            if is_stated and getattr(wanted, key, None) != value:
                raise ChessexpError(f"{source} continues with {group}.{key}={value}. {instead}")
    is_own = config.run.dir and path.is_relative_to(config.folder.expanduser().resolve())
    model = _stored_model(config, source, stored["model"])
    return config.but(ckpt_path=None if is_own else str(path), **model, **kept)


def _batch(stored: dict[str, Any]) -> dict[str, int]:
    return {"batch_size": stored["data"]["batch_size"]}


def first_network(model: dict[str, Any], init_from: str | None, seed: int) -> nn.Module:
    stored = None if init_from is None else load_model(Path(init_from))
    if stored is not None and stored.settings == model:
        return stored.network.train()
    torch.manual_seed(seed)
    network = build_model(model)
    if stored is not None:  # it has grown by `_with_additions` or `_deepened`
        network.load_state_dict(network.state_dict() | stored.network.state_dict())
    return network

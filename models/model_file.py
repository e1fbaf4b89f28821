"""Stored networks: `model.safetensors`, which holds all that rebuilds one, and checkpoints.

Both hold tensors and plain values only, so opening one runs no code.
"""

import json
import pickle
import zipfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
import xxhash
import yaml
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from chessexp.config.stored import Damaged, require_version
from chessexp.errors import ChessexpError, one_line
from chessexp.files import atomic_path
from chessexp.models.interface import input_columns
from chessexp.models.model_paths import MODEL_FILE as MODEL_FILE
from chessexp.models.model_paths import PERSON_KEY
from chessexp.models.model_paths import PRETRAINED_PATH as PRETRAINED_PATH
from chessexp.models.registry import ARCHITECTURES, build_model
from chessexp.notation.columns import COLUMNS
from chessexp.plugins import OWN_PACKAGE

FORMAT_VERSION = 1
CHECKPOINT_VERSION = 1
VERSION_KEY = "chessexp_format_version"
SETTINGS_KEY = "chessexp_settings"  # `model`, `optim`, `data.batch_size` and `packages`
_DAMAGE = (EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError, pickle.PickleError)


class StoredModel(NamedTuple):
    network: nn.Module  # in evaluation mode, on the CPU, in 32 bits
    settings: dict[str, Any]
    training: dict[str, Any]  # how it was made; never needed to run it


def save_model(
    path: Path,
    network: nn.Module,
    settings: Mapping[str, Any],
    *,
    training: Mapping[str, Any] | None = None,
    half: bool = False,
    person: Mapping[str, Any] | None = None,
) -> None:
    weights = {
        name: tensor.detach()
        .to("cpu", torch.float16 if half and tensor.is_floating_point() else None, copy=True)
        .contiguous()
        for name, tensor in network.state_dict().items()
    }
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "architecture": settings["name"],
        "settings": json.dumps({key: settings[key] for key in settings if key != "name"}),
        "training": json.dumps(dict(training or {})),
        "packages": json.dumps(packages_of(settings["name"], network)),
        "checksum": _checksum(weights),
    } | ({PERSON_KEY: json.dumps(dict(person))} if person else {})
    with atomic_path(Path(path)) as partial:
        partial.write_bytes(save(weights, metadata))


def load_model(path: str | PathLike[str]) -> StoredModel:
    """Open a model file, the one in a run folder, or a checkpoint. No code in it is run."""
    path = Path(path).expanduser()
    if path.is_dir():
        path = path / MODEL_FILE
    if not path.is_file():
        raise ChessexpError(
            f"There is no model at {path}. Give a .safetensors file or a finished run's folder."
        )
    try:
        if path.suffix == ".ckpt":
            return _from_checkpoint(path)
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata)
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _checksum(weights) != metadata["checksum"]:
            raise ValueError("its weights do not match their checksum")
        settings = {**json.loads(metadata["settings"]), "name": metadata["architecture"]}
        training = json.loads(metadata["training"])
        _require_packages(path, json.loads(metadata.get("packages", "{}")))
        return StoredModel(_rebuild(settings, weights), settings, training)
    except ChessexpError:
        raise
    except (
        SafetensorError,
        AttributeError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ChessexpError(
            f"{path} is damaged or is not a chessexp model ({one_line(error)[:200]}). "
            f"Copy it again, or use the {MODEL_FILE} of a finished run."
        ) from error


def _from_checkpoint(path: Path) -> StoredModel:
    checkpoint = read_checkpoint(path)
    stored = checkpoint_settings(path, checkpoint)
    _require_packages(path, stored.get("packages", {}))
    state = checkpoint["state_dict"]
    weights = {name.removeprefix("network."): tensor for name, tensor in state.items()}
    training = {"positions_seen": checkpoint["global_step"] * stored["data"]["batch_size"]}
    return StoredModel(_rebuild(stored["model"], weights), dict(stored["model"]), training)


def _check_version(path: Path, metadata: Mapping[str, str]) -> None:
    if "format_version" not in metadata:
        raise ValueError("it has no format version")
    require_version(path, int(metadata["format_version"]), FORMAT_VERSION)


def packages_of(architecture: str, network: nn.Module) -> dict[str, dict[str, str]]:
    """Return, by kind and name, the users' packages without which the network cannot play."""
    needed = {"architecture": [architecture], "column": input_columns(network)}
    return {
        registry.kind: {
            plugin.name: plugin.package
            for plugin in registry.plugins()
            if plugin.name in needed[registry.kind] and plugin.package != OWN_PACKAGE
        }
        for registry in (ARCHITECTURES, COLUMNS)
    }


def _require_packages(path: Path, packages: Mapping[str, Mapping[str, str]]) -> None:
    for registry in (ARCHITECTURES, COLUMNS):
        for name, package in packages.get(registry.kind, {}).items():
            if name not in registry.names():
                raise ChessexpError(
                    f"{path} needs the {registry.kind} {name!r}, which is not installed. "
                    f"Install the package {package!r}, from a source that you trust."
                )


def _rebuild(settings: Mapping[str, Any], weights: Mapping[str, Tensor]) -> nn.Module:
    # A layer has at least one tensor and a width one row, so this bounds what settings allocate.
    longest = max((size for tensor in weights.values() for size in tensor.shape), default=0)
    if settings.get("layers", 0) > len(weights) or settings.get("width", 0) > longest:
        raise ValueError("its settings describe a larger network than its weights")
    # Loading a model must not disturb a seeded run in the same process.
    with torch.random.fork_rng(devices=[]):
        network = build_model(settings)
    network.load_state_dict(weights)
    return network.eval()


def _checksum(weights: Mapping[str, Tensor]) -> str:
    digest = xxhash.xxh3_64()
    for name in sorted(weights):
        digest.update(weights[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        # torch.load does not verify the archive's checksums.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        checkpoint = dict(torch.load(path, map_location="cpu", weights_only=True))
        version = int(checkpoint[VERSION_KEY])
    except (zipfile.BadZipFile, *_DAMAGE) as error:
        raise Damaged(
            f"{path} is damaged or is not a chessexp checkpoint. Copy it again, or use another."
        ) from error
    require_version(path, version, CHECKPOINT_VERSION)
    return checkpoint


def checkpoint_settings(path: Path, checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that it was trained with. The first release kept them in its folder."""
    if SETTINGS_KEY in checkpoint:
        return dict(checkpoint[SETTINGS_KEY])
    beside = path.resolve().parent.parent / "config.yaml"
    try:
        return dict(yaml.safe_load(beside.read_bytes()))
    except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
        raise Damaged(
            f"{path} does not name its architecture, and {beside} cannot be read. "
            "Leave the checkpoint in its run folder."
        ) from error

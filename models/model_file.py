"""Stored networks: `model.safetensors`, which holds all that rebuilds one, and checkpoints.

Both hold tensors and plain values only, so opening one runs no code.
"""

import json
import math
import pickle
import zipfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
import xxhash
import yaml
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from chessexp.config.stored import Damaged, require_version
from chessexp.errors import ChessexpError, one_line
from chessexp.files import atomic_path
from chessexp.models.interface import input_columns
from chessexp.models.model_paths import GAMES_KEY, PERSON_KEY
from chessexp.models.model_paths import MODEL_FILE as MODEL_FILE
from chessexp.models.model_paths import PRETRAINED_PATH as PRETRAINED_PATH
from chessexp.models.registry import ARCHITECTURES, build_model, weight_shapes
from chessexp.notation.columns import COLUMNS
from chessexp.plugins import OWN_PACKAGE

FORMAT_VERSION = 1
CHECKPOINT_VERSION = 1
VERSION_KEY = "chessexp_format_version"
SETTINGS_KEY = "chessexp_settings"  # `model`, `optim`, `data.batch_size` and `packages`
# What a constructor may allocate beyond the stored weights before their shapes are compared.
_SPARE_TENSORS, _SPARE_NUMBERS = 5000, 1 << 25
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
        training = dict(json.loads(metadata["training"]))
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
    """Return its training settings. Some checkpoints leave them to the run folder."""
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


def _from_checkpoint(path: Path) -> StoredModel:
    checkpoint = read_checkpoint(path)
    stored = checkpoint_settings(path, checkpoint)
    _require_packages(path, stored.get("packages", {}))
    state = checkpoint["state_dict"]
    weights = {name.removeprefix("network."): tensor for name, tensor in state.items()}
    training = {"positions_seen": checkpoint["global_step"] * stored["data"]["batch_size"]}
    training |= {GAMES_KEY: checkpoint[GAMES_KEY]} if GAMES_KEY in checkpoint else {}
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
    """Build the network, unless the settings claim a far larger one than the weights are of.

    The meta device is the second resort: it imports torch's compiler, which takes seconds, and a
    user's constructor may not run on it.
    """
    tensors = 2 * len(weights) + _SPARE_TENSORS
    numbers = sum(weight.numel() for weight in weights.values()) + _SPARE_NUMBERS
    # Loading a model must not disturb a seeded run in the same process.
    with torch.random.fork_rng(devices=[]):
        network = _build_within(settings, tensors, numbers)
        if network is None:  # the settings are false, or it has large tables beside its weights
            with torch.device("meta"):
                outline = _build_within(settings, tensors, math.inf)
            if outline is None or weight_shapes(outline.state_dict()) != weight_shapes(weights):
                raise ValueError("its settings describe a larger network than its weights")
            network = build_model(settings)
    network.load_state_dict(weights)
    return network.eval()


def _build_within(settings: Mapping[str, Any], tensors: int, numbers: float) -> nn.Module | None:
    try:
        with _AllocationLimit(tensors, numbers):
            return build_model(settings)
    except _OverLimit:
        return None


class _OverLimit(BaseException):
    """No `Exception`, which would be reported as a fault of the architecture."""


class _AllocationLimit(TorchFunctionMode):
    """Counts each new tensor, and its elements, before torch allocates it."""

    def __init__(self, tensors: int, numbers: float) -> None:
        super().__init__()
        self.tensors, self.numbers = tensors, numbers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn):
            size = kwargs.get("size", args)
            self.numbers -= math.prod(size[0] if size and isinstance(size[0], Sequence) else size)
            self.tensors -= 1
            if self.numbers < 0 or self.tensors < 0:
                raise _OverLimit
        return func(*args, **kwargs)


def _checksum(weights: Mapping[str, Tensor]) -> str:
    digest = xxhash.xxh3_64()
    for name in sorted(weights):
        digest.update(weights[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()

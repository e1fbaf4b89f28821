"""Reading a Lightning checkpoint: tensors and plain values only, so no code in it can run."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
import yaml

from chessexp.config.stored import Damaged, require_version

FORMAT_VERSION = 1
VERSION_KEY = "chessexp_format_version"
SETTINGS_KEY = "chessexp_settings"  # `model`, `optim`, `data.batch_size` and `packages`
_DAMAGE = (EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError, pickle.PickleError)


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
    require_version(path, version, FORMAT_VERSION)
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

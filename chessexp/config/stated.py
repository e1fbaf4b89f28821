"""The settings that were chosen in YAML, as against the defaults that ship."""

from collections.abc import Iterator, Sequence
from typing import Any

from hydra._internal.defaults_list import create_defaults_list
from omegaconf import OmegaConf

from chessexp.config.section import flatten

SHIPPED = "main"  # Hydra's name for the source of the primary config
_GROUPS_OF_A_MODEL = ("model", "size")


def keys_in_files(loader: Any, name: str, overrides: Sequence[str]) -> list[str]:
    """Return the keys that an experiment or a user's file sets, and `model` or `size` if chosen."""
    parsed, files = loader._parse_overrides_and_create_caching_repo(name, list(overrides))
    used = create_defaults_list(files, name, parsed, prepend_hydra=True, skip_missing=False)
    keys: set[str] = set()
    for default in used.defaults:
        if str(default.package).partition(".")[0] == "hydra":
            continue
        file = files.load_config(default.config_path)
        if file.provider != SHIPPED or str(default.config_path).startswith("experiment/"):
            keys.update(_keys_of(file, default.package))
    return sorted(keys)


def _keys_of(file: Any, package: str | None) -> Iterator[str]:
    content: Any = OmegaConf.to_container(file.config)
    content.pop("defaults", None)
    for key, value in flatten(content, f"{package}." if package else "").items():
        if not str(value).startswith("${size."):  # that leaves the choice to `size`
            yield key
    groups = (str(getattr(entry, "group", "")).lstrip("/") for entry in file.defaults_list)
    yield from (group for group in groups if group in _GROUPS_OF_A_MODEL)

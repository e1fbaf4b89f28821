"""Weights & Biases: logging a run, uploading it later, and the workspace of a study.

This module is the part that works without the wandb package.
"""

from collections.abc import Collection
from importlib.util import find_spec

from chessexp.caching import digest
from chessexp.config.training import LoggerSettings
from chessexp.errors import ChessexpError

LONGEST_GROUP = 128  # W&B's limit
INSTALL_WANDB = "Run `pip install wandb wandb-workspaces`"


def is_installed(package: str) -> bool:
    spec = find_spec(package)
    return bool(spec and spec.origin)  # a folder of records, also named wandb, has no origin


def require_installed(*packages: str) -> None:
    for package in packages:
        if not is_installed(package):
            raise ChessexpError(f"{package} is not installed. {INSTALL_WANDB}.")


def check_logger(logger: LoggerSettings, stated_keys: Collection[str]) -> None:
    """Refuse a run that asks for W&B without the package. One that only defaults to it goes on."""
    if not logger.uses_wandb or is_installed("wandb"):
        return
    keys = {"logger", *(f"logger.{key}" for key in LoggerSettings.model_fields)}
    if keys.intersection(stated_keys) or logger.mode == "online" or logger.log_model:
        raise ChessexpError(f"wandb is not installed. {INSTALL_WANDB}, or set logger=csv.")


def group_name(study: str) -> str:
    """Return the study's W&B group. A name that is cut ends in a digest, so it stays distinct."""
    if len(study) <= LONGEST_GROUP:
        return study
    ending = f"-{digest(study.encode())}"
    return study[: LONGEST_GROUP - len(ending)] + ending

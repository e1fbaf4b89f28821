"""Architectures by name. A model file names one of these, never an import path."""

import inspect
from collections.abc import Mapping
from typing import Any

from torch import nn

from chessexp.errors import ChessexpError
from chessexp.plugins import Registry

BUILT_IN = {
    "encoder": "chessexp.models.encoder:Encoder",
    "decoder": "chessexp.models.decoder:Decoder",
    "squares": "chessexp.models.squares.network:Squares",
}
ARCHITECTURES = Registry("architecture", BUILT_IN)
ENTRY_POINT_GROUP = ARCHITECTURES.group


def find_architecture(name: str) -> type[nn.Module]:
    architecture: type[nn.Module] = ARCHITECTURES.load(name)
    return architecture


def build_model(settings: Mapping[str, Any]) -> nn.Module:
    """Build the architecture `settings["name"]`, passing it the other settings as keywords.

    A constructor's default is what a file without that setting gets, so defaults never change.
    """
    options = dict(settings)
    name = str(options.pop("name", None))
    architecture = find_architecture(name)
    try:
        inspect.signature(architecture).bind(**options)
    except TypeError as error:
        raise ChessexpError(
            f"The settings do not fit the architecture {name!r}: {error}. "
            "Correct the setting, or upgrade if a newer release wrote it."
        ) from error
    return architecture(**options)


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())

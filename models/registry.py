"""Architectures by name. A model file names one of these, never an import path."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import ConfigDict, create_model
from torch import Size, Tensor, nn

from chessexp.config.section import Integer, Number, Section, Switch
from chessexp.errors import ChessexpError
from chessexp.plugins import Registry

BUILT_IN = {
    "encoder": "chessexp.models.piece_list:Encoder",
    "decoder": "chessexp.models.piece_list:Decoder",
    "squares": "chessexp.models.squares.network:Squares",
    "sequence": "chessexp.models.sequence:MoveSequence",
}
ARCHITECTURES = Registry("architecture", BUILT_IN)
_SETTING_TYPES: dict[Any, Any] = {"bool": Switch, "int": Integer, "float": Number, "str": str}


class _Arguments(Section):
    prefix: ClassVar[str] = "model."


class _AnyArguments(_Arguments):
    model_config = ConfigDict(extra="allow")


def find_architecture(name: str) -> type[nn.Module]:
    architecture: type[nn.Module] = ARCHITECTURES.load(name)
    return architecture


def build_model(settings: Mapping[str, Any]) -> nn.Module:
    """Build the architecture `settings["name"]`, passing it the other settings as keywords.

    A constructor's default is what a file without that setting gets, so defaults never change.
    """
    options = dict(settings)
    name = str(options.pop("name", None))
    plugin = ARCHITECTURES.find(name)
    architecture = plugin.load()
    try:
        inspect.signature(architecture).bind(**options)
    except TypeError as error:
        raise ChessexpError(
            f"The settings do not fit the architecture {name!r}: {error}. "
            "Correct the setting, or upgrade if a newer release wrote it."
        ) from error
    with plugin.blamed():
        network = architecture(**options)
    for method in ("loss", "log_probs"):
        if not isinstance(network, nn.Module) or not callable(getattr(network, method, None)):
            raise ChessexpError(f"{plugin} is no nn.Module with a method {method}. Give it one.")
    return network


def check_model_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings, checked against the names and types in the architecture's signature."""
    parameters, takes_any = _parameters(find_architecture(settings["name"]))
    fields: dict[str, Any] = {"name": (str, ...)}
    for name, parameter in parameters.items():
        kind = _SETTING_TYPES.get(getattr(parameter.annotation, "__name__", parameter.annotation))
        is_required = parameter.default is parameter.empty and not takes_any
        if kind is not None and parameter.default is None:
            kind = kind | None
        fields[name] = (kind or Any, ... if is_required else None)
    base = _AnyArguments if takes_any else _Arguments
    checked = create_model("Arguments", __base__=base, **fields).of(settings)
    return {key: value for key, value in checked if key in settings}


def setting_defaults(architecture: type) -> dict[str, Any]:
    parameters = _parameters(architecture)[0].values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _parameters(architecture: Any) -> tuple[dict[str, inspect.Parameter], bool]:
    """Return the named arguments, also its bases' if it takes **settings, and whether it does."""
    named: dict[str, inspect.Parameter] = {}
    passes_on = False
    for source in getattr(architecture, "__mro__", [architecture]):
        if source is nn.Module:
            break
        own = inspect.signature(source).parameters.values()
        plain = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        named = {each.name: each for each in own if each.kind in plain} | named
        if not any(each.kind is each.VAR_KEYWORD for each in own):
            break
        passes_on = True
    return named, passes_on


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def weight_shapes(weights: Mapping[str, Tensor]) -> dict[str, Size]:
    return {name: weight.shape for name, weight in weights.items()}

"""Settings that name a class by `_target_`, and building it."""

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator

from chessexp.config.section import unknown_key
from chessexp.errors import ChessexpError, one_line

TARGET = "_target_"


def _names_a_class(settings: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(settings.get(TARGET), str):
        raise ValueError(f"a group of settings with a {TARGET}")
    return settings


Target = Annotated[dict[str, Any], AfterValidator(_names_a_class)]


def build(key: str, settings: Mapping[str, Any], kind: type, *given: Any, **offered: Any) -> Any:
    """Return the `kind` that the settings under `key` describe.

    `offered` arguments are passed only where the class takes them and the settings leave them out.
    """
    from hydra.utils import instantiate

    try:
        factory: partial[Any] = instantiate(dict(settings), _partial_=True, _convert_="all")
        parameters = inspect.signature(factory.func).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            for name in factory.keywords.keys() - parameters.keys():
                raise unknown_key(f"{key}.", name, parameters)
        wanted = parameters.keys() - factory.keywords.keys()
        built = factory(*given, **{name: offered[name] for name in wanted & offered.keys()})
    except Exception as error:  # the user's class may raise anything
        cause = error if isinstance(error, ChessexpError) else error.__cause__ or error
        raise ChessexpError(f"{key}: {one_line(cause)}") from error
    if not isinstance(built, kind):
        raise ChessexpError(f"{key} needs a {TARGET} that makes a {kind.__name__}.")
    return built


def targets_in(settings: Any) -> Iterator[Any]:
    """Yield every class or function that the settings name, at any depth."""
    from hydra.utils import get_object

    if isinstance(settings, Mapping):
        if TARGET in settings:
            yield get_object(settings[TARGET])
        settings = list(settings.values())
    for part in settings if isinstance(settings, list) else ():
        yield from targets_in(part)

"""What all groups of settings share: frozen values, one-line errors, and `_target_` classes."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StrictBool,
    ValidationError,
    WrapValidator,
)

from chessexp.errors import ChessexpError, did_you_mean, one_line


def _number(value: Any) -> Any:
    """A flag's value is text, and so is a quoted number in YAML."""
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(value)
    return value


def _whole(value: Any) -> Any:
    value = _number(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_typed(value: Any, check: Any) -> Any:
    check(value := _number(value))
    return value


def _text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) or hasattr(value, "__fspath__") else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Switch = StrictBool
Integer = Annotated[int, Field(strict=True), BeforeValidator(_whole)]  # 1e3 is one
Whole = Annotated[int, Field(strict=True, ge=0), BeforeValidator(_whole)]
Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(_whole)]
# A whole number stays one, so that names and reports show what was typed.
Number = Annotated[
    float, Field(strict=True), WrapValidator(_as_typed), PlainSerializer(lambda value: value)
]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_text)]  # YAML reads 2024 as a number
OneOrMany = BeforeValidator(_listed)


class Section(BaseModel):
    """A group of settings. Making one checks it, and raises `ChessexpError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    prefix: ClassVar[str] = ""  # what a user types before its keys

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise explain(error, self.prefix, values, type(self).model_fields) from None

    @classmethod
    def of(cls, values: "Self | Mapping[str, Any] | None") -> Self:
        """Return the section for plain settings, or the section itself."""
        if isinstance(values, cls):
            return values
        return cls(**plain(values or {}))

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as plain dicts and lists."""
        return dict(plain(self.model_dump(by_alias=True)))

    def but(self, **changes: Any) -> Self:
        """Return a checked copy with other values."""
        return self.of(self.to_dict() | changes)


def plain(value: Any) -> Any:
    """Return sections, OmegaConf's containers and tuples as dicts and lists."""
    if isinstance(value, Section):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [plain(item) for item in value]
    return value


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings under dotted keys.

    >>> flatten({"optim": {"lr": 0.1}, "seed": 1})
    {'optim.lr': 0.1, 'seed': 1}
    """
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def unknown_key(prefix: str, key: str, known: Iterable[str]) -> ChessexpError:
    known = list(known)
    hint = did_you_mean(key, known, prefix) or f"Use one of: {', '.join(known)}."
    return ChessexpError(f"{prefix}{key} is not a setting. {hint}")


_PLAIN_WORDS = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text",
    "string_too_short": "a name",
    "model_type": "a group of settings",
    "dict_type": "a group of settings",
    "tuple_type": "a list",
    "list_type": "a list",
    "too_short": "a list that is not empty",
    "string_pattern_mismatch": "a time as DD:HH:MM:SS",
}


def explain(error: ValidationError, prefix: str, values: Any, keys: Iterable[str]) -> ChessexpError:
    """Return the first mistake in `values`, in the words that a user types."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, ChessexpError):
        return cause
    path = []
    for part in first["loc"]:  # it also holds list indices and the names of a union's members
        if isinstance(values, Mapping) and part in values:
            path.append(str(part))
            values = values[part]
    key = prefix + ".".join(path)
    if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return unknown_key(key.removesuffix(path[-1]), path[-1], keys)
    if first["type"].startswith("missing"):
        return ChessexpError(f"{prefix}{first['loc'][-1]} has no value. Set it.")
    allowed = dict.fromkeys(
        _PLAIN_WORDS.get(each["type"]) or each["msg"].partition("should ")[2].removeprefix("be ")
        for each in error.errors()
        if each["loc"][: len(path)] == first["loc"][: len(path)]
    )
    choices = first.get("ctx", {}).get("expected", "").split("'")[1::2]
    hint = did_you_mean(str(first["input"]), choices)
    wanted = cause or " or ".join(allowed).replace("greater than or equal to", "at least")
    return ChessexpError(f"{key} must be {wanted}, not {first['input']!r}. {hint}".strip())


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

"""The settings under `logger`."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from chessexp.config.instantiating import TARGET
from chessexp.config.section import Section, Switch, Text, unknown_key


def _project_name(name: str) -> str:
    if len(name) > 128 or set(name) & set("/\\#?%:"):
        raise ValueError("a name of at most 128 characters, without / \\ # ? % or :")
    return name


def _tag(tag: str) -> str:
    if len(tag) > 64:
        raise ValueError("tags of at most 64 characters")
    return tag


class LoggerSettings(Section):
    """W&B's settings, beside other loggers as `logger.NAME._target_`; or one `logger._target_`."""

    model_config = ConfigDict(extra="allow")
    prefix: ClassVar[str] = "logger."

    mode: Literal["auto", "online", "offline", "disabled"] = "disabled"
    project: Annotated[Text, AfterValidator(_project_name)] = "chessexp"
    entity: Text | None = None
    tags: list[Annotated[Text, AfterValidator(_tag)]] = Field(default_factory=list)
    log_model: Switch = False

    @property
    def uses_wandb(self) -> bool:
        return self.mode != "disabled" and TARGET not in (self.model_extra or {})

    def others(self) -> dict[str, dict[str, Any]]:
        """Return the settings of each Lightning logger, by its key."""
        own = self.model_extra or {}
        if TARGET in own:
            return {"logger": self.model_dump(exclude_defaults=True, exclude={"mode"})}
        return {f"logger.{name}": settings for name, settings in own.items()}

    @model_validator(mode="after")
    def _names_loggers(self) -> Self:
        for key, settings in self.others().items():
            if not isinstance(settings, dict) or TARGET not in settings:
                name = key.removeprefix(self.prefix)
                raise unknown_key(self.prefix, name, type(self).model_fields)
        return self

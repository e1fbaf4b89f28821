"""The `search` of a study file."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from chessexp.config.overrides import unquote_numbers
from chessexp.config.section import Count, Number, Positive, Section, Switch, Text, Whole
from chessexp.errors import ChessexpError

MAX_TRIALS = 1000
# The keys of `data` that leave the validation games as they are.
_TRAINING_DATA = ("data.filter", "data.mix", "data.balance", "data.batch_size", "data.shuffle_")


def _of_validation(metric: str) -> str:
    if not metric.startswith("val/"):
        raise ValueError("a validation metric, such as val/loss, since test games must not choose")
    return metric


class Range(Section):
    """Both ends included. If both are whole numbers, so is every trial."""

    prefix: ClassVar[str] = "search.space.KEY."

    low: Number
    high: Number
    log: Switch = False
    step: Positive | None = None

    @model_validator(mode="after")
    def _can_be_drawn_from(self) -> Self:
        if self.low >= self.high or (self.log and (self.low <= 0 or self.step)):
            raise ChessexpError(
                f"The range {self.low} to {self.high} in search.space cannot be searched. "
                "Put low below high; with log, put it above 0 and give no step."
            )
        return self


class Search(Section):
    """docs/studies.md explains each."""

    prefix: ClassVar[str] = "search."

    metric: Annotated[Text, AfterValidator(_of_validation)] = "val/loss"
    trials: Annotated[Count, Field(le=MAX_TRIALS)] = 12
    at_once: Count | None = None
    seed: Whole = 0
    space: Annotated[
        dict[str, Range | Annotated[list[Any], Field(min_length=1)]], Field(min_length=1)
    ]

    @field_validator("space", mode="before")
    @classmethod
    def _ranges(cls, space: Any) -> Any:
        if not isinstance(space, dict):
            return space
        for key in (str(key).lstrip("+") for key in space):
            if key.startswith("data.") and not key.startswith(_TRAINING_DATA):
                raise ChessexpError(
                    f"{key} cannot be searched, since each trial would be validated on other "
                    "games. Search a key of data.filter, or put it in the grid."
                )
        return {
            key: Range.of(own) if isinstance(own, dict) else unquote_numbers(str(key), own)
            for key, own in space.items()
        }

    @property
    def varies_filter(self) -> bool:
        keys = ("data.filter", "data/filter", "data.balance", "experiment")
        return any(key.lstrip("+").startswith(keys) for key in self.space)

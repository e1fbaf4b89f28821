"""The settings under `data`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from chessexp.config.filters import FilterSettings
from chessexp.config.preparing import PrepareSettings
from chessexp.config.section import Count, NotNegative, Text
from chessexp.errors import ChessexpError

# The keys that act when batches are loaded. The others decide what is prepared, and where.
LOADER_KEYS = frozenset(
    {"filter", "mix", "batch_size", "shuffle_window", "max_validation_positions"}
)


class DataSettings(PrepareSettings):
    """conf/data/default.yaml explains each."""

    source: Text | list[Text] | None = None
    dir: Text | list[Text] | None = None
    month: Text | None = None
    workers: Count | None = None
    filter: Annotated[FilterSettings, BeforeValidator(FilterSettings.from_settings)] = Field(
        default_factory=FilterSettings
    )
    mix: list[NotNegative] | None = None
    batch_size: Count = 256
    shuffle_window: Count = 1 << 20
    max_validation_positions: Count | None = 20_000

    @model_validator(mode="after")
    def _check_mix(self) -> Self:
        sets = len(self.dir) if isinstance(self.dir, list) else 1
        if self.mix is not None and (len(self.mix) != sets or not any(self.mix)):
            raise ChessexpError(
                f"data.mix={self.mix} does not weigh the {sets} set(s) of data.dir. Give one "
                "number for each, not all 0, as in 'data.dir=[a,b]' 'data.mix=[3,1]'."
            )
        return self

    def preparation(self) -> dict[str, Any]:
        """Return the settings that are equal for runs which share a prepared set."""
        return {key: value for key, value in self.to_dict().items() if key not in LOADER_KEYS}

"""The settings under `data`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from chessexp.config.filters import FilterSettings
from chessexp.config.preparing import PrepareSettings
from chessexp.config.section import Count, Text

# The rest decide what is prepared, and where.
LOADER_KEYS = frozenset({"filter", "batch_size", "shuffle_window", "max_validation_positions"})


class DataSettings(PrepareSettings):
    """conf/data/default.yaml explains each."""

    source: Text | list[Text] | None = None
    dir: Text | list[Text] | None = None
    month: Text | None = None
    workers: Count | None = None
    filter: Annotated[FilterSettings, BeforeValidator(FilterSettings.from_settings)] = Field(
        default_factory=FilterSettings
    )
    batch_size: Count = 256
    shuffle_window: Count = 1 << 20
    max_validation_positions: Count | None = 20_000

    def preparation(self) -> dict[str, Any]:
        """Return the settings that are equal for runs which share a prepared set."""
        return {key: value for key, value in self.to_dict().items() if key not in LOADER_KEYS}

"""The `measure` callback."""

import warnings
from typing import Any, ClassVar

from lightning.pytorch import LightningModule, Trainer

from chessexp.config.judging import JudgeSettings
from chessexp.config.section import plain
from chessexp.errors import ChessexpError
from chessexp.evaluation.measures.base import Examination, Result
from chessexp.evaluation.measures.loading import load_measure
from chessexp.evaluation.measures.tallies import estimate_tally
from chessexp.players.base import Player
from chessexp.training.callbacks.playing_callback import PlayingCallback

# Games are the validation games, since what is watched gets tuned on, and the player is the
# network as it trains.
_FIXED_KEYS = ("stages", "games", "play_for", "device")


class _MeasureSettings(JudgeSettings):
    prefix: ClassVar[str] = "callbacks.measure."


class MeasureCallback(PlayingCallback):
    """Logs any measures on the run's validation games. `settings` are those of `judge`."""

    name = "measure"

    def __init__(self, names: Any, every_steps: int = 1000, **settings: Any) -> None:
        super().__init__(every_steps)
        if fixed := [key for key in _FIXED_KEYS if key in settings]:
            raise ChessexpError(
                f"callbacks.measure.{fixed[0]} cannot be set: the measures in `names` see the "
                "network as it trains, on the run's validation games. Remove it."
            )
        if not names:
            raise ChessexpError("callbacks.measure.names is empty. Name a measure in it.")
        checked = _MeasureSettings(stages=plain(names), **plain(settings))
        self.examination = Examination(checked, split="validation")
        self.measures = {name: load_measure(name, self.examination) for name in checked.stages}

    def check(self) -> None:
        for measure in self.measures.values():
            measure.check()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.examination.data_dirs = trainer.datamodule.folders  # type: ignore[attr-defined]

    def measure(self, player: Player, trainer: Trainer) -> dict[str, float | None]:
        self.examination.pgn = self.pgn_path(trainer)
        scalars: dict[str, float | None] = {}
        for name, measure in self.measures.items():
            try:
                scalars |= _scalars(f"measure/{name}", measure(player))
            except ChessexpError as error:
                warnings.warn(f"{name} skipped step {trainer.global_step}: {error}", stacklevel=1)
        return scalars


def _scalars(prefix: str, result: Result) -> dict[str, float | None]:
    scalars: dict[str, float | None] = {}
    for metric, games in result.tallies.items():
        scalars |= estimate_tally(games).fields(f"{prefix}/{metric}")
    for column, labels in result.slices.items():
        for label, tallies in labels.items():
            for metric, games in tallies.items():
                scalars[f"{prefix}/{metric}/{column}={label}"] = estimate_tally(games).value
    return scalars

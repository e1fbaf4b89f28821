"""`calibrate_forecast`: temperature scaling, with a draw bias, for the win/draw/loss head."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.loading.loader import HeldOutBatches
from chessexp.datamodules.loading.selection import HELD_OUT_SEED, forecast_rows
from chessexp.errors import ChessexpError

POSITIONS = 20_000
# Standard deviations of the scale's logarithm and of the shift. A few games then change little.
PRIOR_WIDTHS = np.array([0.3, 0.5])


class Correction(NamedTuple):
    """Every logit is multiplied by `scale`, and then the draw's is raised by `draw_shift`."""

    scale: float = 1.0
    draw_shift: float = 0.0

    @property
    def shifts(self) -> list[float]:
        return [0.0, self.draw_shift, 0.0]

    def log_loss(self, log_probs: NDArray[Any], outcomes: NDArray[Any]) -> float:
        corrected = log_softmax(self.scale * log_probs + self.shifts, axis=1)
        return float(-corrected[np.arange(len(outcomes)), outcomes].mean())


def fit_correction(log_probs: NDArray[Any], outcomes: NDArray[Any], games: int) -> Correction:
    """Fit to (N, 3) forecasts. A game's positions share a result, so together they count once."""

    def correction(point: NDArray[Any]) -> Correction:
        return Correction(float(np.exp(point[0])), float(point[1]))

    def cost(point: NDArray[Any]) -> float:
        prior = float(np.square(point / PRIOR_WIDTHS).sum()) / 2
        return correction(point).log_loss(log_probs, outcomes) + prior / games

    return correction(minimize(cost, np.zeros(2)).x)


class ForecastCalibration:
    """Making one checks the network and the data, so that a run is refused before it trains."""

    def __init__(self, network: Any, data: PositionsDataModule, mix: Sequence[float] | None):
        if not getattr(network, "has_adjustable_forecast", False):
            raise ChessexpError(
                "calibrate_forecast needs a win/draw/loss head to adjust, and this model has none. "
                "Use model=squares with model.outcome_weight above 0, or leave it out."
            )
        self.network, self.data = network, data
        self.rows = forecast_rows(data.folders, mix, POSITIONS, HELD_OUT_SEED, data.holdout)
        if not len(self.rows):
            raise ChessexpError(
                "calibrate_forecast needs validation games with results, and the data has none. "
                "Prepare more games, or leave it out."
            )

    @torch.no_grad()
    def apply(self, device: torch.device) -> dict[str, float]:
        """Correct the network in place, and return what the summary says of it."""
        network = self.network.to(device).eval()
        size = self.data.batch_size // self.data.micro_batches
        parts = []
        for batch in HeldOutBatches(self.rows, batch_size=size, columns=self.data.columns):
            forecast = network.outcome_log_probs(move_data_to_device(batch.positions, device))
            parts.append((forecast.cpu().double(), batch.targets.outcome, batch.game_ids))
        log_probs, outcomes, game_ids = map(np.concatenate, zip(*parts, strict=True))
        games = len(np.unique(game_ids))
        correction = fit_correction(log_probs, outcomes, games)
        network.adjust_forecast(correction.scale, torch.tensor(correction.shifts, device=device))
        return correction._asdict() | {
            "games": games,
            "log_loss_before": Correction().log_loss(log_probs, outcomes),
            "log_loss": correction.log_loss(log_probs, outcomes),
        }

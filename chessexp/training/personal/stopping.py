"""Ending the fine-tuning when it no longer helps, with the weights of its best moment."""

import copy
import math
from typing import Any

from lightning.pytorch import Trainer

from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.move_matching import match_moves
from chessexp.players.base import Player
from chessexp.players.network import NetworkPlayer
from chessexp.training.callbacks.playing_callback import PlayingCallback
from chessexp.training.personal.lessons import PUPIL

BEST_STEP = "personal/best_step"
PATIENCE = 2  # measurements without an improvement


class KeepBest(PlayingCallback):
    """Watches the log loss of the pupil's moves in `games`. The first weights compete too."""

    name = "keep_best"

    def __init__(self, every_steps: int, games: str) -> None:
        super().__init__(every_steps)
        self.games = list(load_games(games))
        self.best_loss, self.best_step = math.inf, 0
        self.best_weights: dict[str, Any] = {}

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        super().on_train_start(trainer, pl_module)
        pl_module.record(self.measure(NetworkPlayer(pl_module.network.eval()), trainer))
        pl_module.network.train()

    def measure(self, player: Player, trainer: Trainer) -> dict[str, float | None]:
        loss = match_moves(player, self.games, skip_plies=0, person=PUPIL).to_json()["log_loss"]
        if loss < self.best_loss:
            self.best_loss, self.best_step = loss, trainer.global_step
            self.best_weights = copy.deepcopy(trainer.lightning_module.state_dict())
        elif trainer.global_step - self.best_step >= PATIENCE * self.every_steps:
            trainer.should_stop = True
        return {"personal/loss": loss, BEST_STEP: self.best_step}

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        pl_module.load_state_dict(self.best_weights)

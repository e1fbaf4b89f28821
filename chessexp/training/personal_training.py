"""The run of `train` that fine-tunes a network on one person's moves, with early stopping."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import chess
from lightning.pytorch import Trainer

from chessexp.config.compose import compose_config, resolve
from chessexp.config.section import TARGET
from chessexp.evaluation.game_sources import load_games, trained_games
from chessexp.evaluation.move_matching import match_moves
from chessexp.evaluation.people import NAME_TAGS, colors_of, plies_of
from chessexp.evaluation.pgn_export import as_pgn, write_games
from chessexp.models.model_file import load_model, save_model
from chessexp.models.model_paths import GAMES_KEY
from chessexp.notation.games import Game
from chessexp.notation.trained_games import TrainedGames
from chessexp.players.base import Player
from chessexp.players.network import NetworkPlayer
from chessexp.players.personal import Person
from chessexp.training.callbacks.playing_callback import PlayingCallback
from chessexp.training.launch import train

PERSON = "person"  # their name in the games that training reads
BEST_STEP = "personal/best_step"
PATIENCE = 2  # measurements without an improvement
BATCH_SIZE = 64
FEWEST_STEPS_A_PASS = 8  # so that a few short games still fill batches
SETTINGS = (
    *("optim=adamw", "optim.lr=3e-4", "optim.warmup_steps=20", "optim.decay_fraction=1"),
    f"data.filter.player={PERSON}",
    # `train` validates on both sides' moves in one game of a hundred. `KeepBest` takes its place.
    *("trainer.limit_val_batches=0", "logger=csv"),
)


def fine_tune(
    weights: Path,
    training_games: Sequence[Game],
    stopping_games: Sequence[Game],
    person: Person,
    model: Path,
    *,
    passes: int,
    seed: int,
    request: str,
) -> float:
    """Write the personal `model`, and return after how many passes its weights were taken.

    The run lies in the folder of `model`, which should be a scratch one.
    """

    def written(name: str, games: Sequence[Game]) -> str:
        path = model.with_name(f"{name}.pgn")
        write_games(path, (as_pgn(_renamed(game, person.name)) for game in games))
        return str(path)

    positions = sum(len(plies_of(game, person.name)) for game in training_games)
    batch_size = min(BATCH_SIZE, max(positions // FEWEST_STEPS_A_PASS, 1))
    sizes = [f"data.batch_size={batch_size}", f"budget.epochs={passes}", f"seed={seed}"]
    config: dict[str, Any] = resolve(compose_config([*SETTINGS, *sizes]))
    config["init_from"], config["run"]["dir"] = str(weights), str(model.with_name("run"))
    config["data"]["source"] = written("training", training_games)
    config["data"]["dir"] = str(model.with_name("shards"))
    config["callbacks"] = {
        KeepBest.name: {
            TARGET: f"{KeepBest.__module__}.{KeepBest.__name__}",
            "every_steps": max(positions // batch_size // 2, 1),
            "games": written("stopping", stopping_games),
        }
    }
    summary = train(config)
    seen = int(summary["metrics"][BEST_STEP]) * batch_size
    network, settings, training = load_model(summary["folder"])
    # The repertoire holds moves of all these games, also of those that no batch had.
    own = TrainedGames.of([game.game_id for game in (*training_games, *stopping_games)])
    record = trained_games(weights).followed_by(own).encode()
    training |= {"positions_seen": seen, "request": request, GAMES_KEY: record}
    save_model(model, network, settings, training=training, person=person._asdict())
    return seen / int(summary["train_positions"])


def _renamed(game: Game, name: str) -> Game:
    """Return the game with one spelling of the name, which `data.filter.player` then selects."""
    colors = colors_of(game, name)
    return replace(game, tags={NAME_TAGS[c]: PERSON if c in colors else "?" for c in chess.COLORS})


class KeepBest(PlayingCallback):
    """Watches the log loss of the person's moves in `games`. The first weights compete too."""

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
        loss = match_moves(player, self.games, skip_plies=0, person=PERSON).to_json()["log_loss"]
        if loss < self.best_loss:
            self.best_loss, self.best_step = loss, trainer.global_step
            self.best_weights = copy.deepcopy(trainer.lightning_module.state_dict())
        elif trainer.global_step - self.best_step >= PATIENCE * self.every_steps:
            trainer.should_stop = True
        return {"personal/loss": loss, BEST_STEP: self.best_step}

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        pl_module.load_state_dict(self.best_weights)

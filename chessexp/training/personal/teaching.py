"""The run of `train` that teaches a network one person's moves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chessexp.config.compose import compose_config, resolve
from chessexp.config.section import TARGET
from chessexp.evaluation.people import plies_of
from chessexp.evaluation.pgn_export import as_pgn, write_games
from chessexp.models.model_file import load_model, save_model
from chessexp.notation.games import Game
from chessexp.players.personal import Person
from chessexp.training.launch import train
from chessexp.training.personal.lessons import PUPIL, Division, as_lesson
from chessexp.training.personal.stopping import BEST_STEP, KeepBest

BATCH_SIZE = 64
FEWEST_STEPS_A_PASS = 8  # so that a few short games still fill batches
SETTINGS = (
    *("optim=adamw", "optim.lr=3e-4", "optim.warmup_steps=20", "optim.decay_fraction=1"),
    *("data.min_elo=0", f"data.filter.player={PUPIL}"),
    # `train` validates on both sides' moves in one game of a hundred. `KeepBest` takes its place.
    *("trainer.limit_val_batches=0", "logger=csv"),
)


def teach(
    weights: Path,
    division: Division,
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
        write_games(path, (as_pgn(as_lesson(game, person)) for game in games))
        return str(path)

    positions = sum(len(plies_of(game, person.name)) for game in division.taught)
    batch_size = min(BATCH_SIZE, max(positions // FEWEST_STEPS_A_PASS, 1))
    sizes = [f"data.batch_size={batch_size}", f"budget.epochs={passes}", f"seed={seed}"]
    config: dict[str, Any] = resolve(compose_config([*SETTINGS, *sizes]))
    config["init_from"], config["run"]["dir"] = str(weights), str(model.with_name("run"))
    config["data"]["source"] = written("taught", division.taught)
    config["data"]["dir"] = str(model.with_name("shards"))
    config["callbacks"] = {
        KeepBest.name: {
            TARGET: f"{KeepBest.__module__}.{KeepBest.__name__}",
            "every_steps": max(positions // batch_size // 2, 1),
            "games": written("stopping", division.stopping),
        }
    }
    summary = train(config)
    seen = int(summary["metrics"][BEST_STEP]) * batch_size
    network, settings, training = load_model(summary["folder"])
    training |= {"positions_seen": seen, "request": request}
    save_model(model, network, settings, training=training, person=person._asdict())
    return seen / int(summary["train_positions"])

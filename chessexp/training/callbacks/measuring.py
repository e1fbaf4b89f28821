"""The callback that runs measures during training."""

import warnings
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, ClassVar

from lightning.pytorch import LightningModule, Trainer

from chessexp.config.judging import JudgeSettings, TrainingData
from chessexp.config.section import plain
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import Sample
from chessexp.evaluation.judging import load_stages, sample_split
from chessexp.evaluation.measures import load_measure, run_measure
from chessexp.evaluation.measuring import Context, Measure, Result
from chessexp.evaluation.metrics import mean
from chessexp.evaluation.pgn_export import REPLAYS, replay_page, write_games
from chessexp.players.base import Player
from chessexp.training.callbacks.playing_callback import PlayingCallback, wandb_logger

# Games are the validation games, since what is watched gets tuned on, and the player is the
# network as it trains.
_FIXED_KEYS = ("stages", "games", "tests", "data", "play_for", "device")
_ENDS = ("", "_low", "_high")


class _Settings(JudgeSettings):
    prefix: ClassVar[str] = "callbacks.measure."


class MeasureCallback(PlayingCallback):
    """Logs any measures on the run's validation games. `settings` are those of `judge`."""

    name = "measure"
    replays = REPLAYS
    measures: list[Measure]

    def __init__(self, names: Any, every_steps: int = 1000, **settings: Any) -> None:
        super().__init__(every_steps)
        if fixed := [key for key in _FIXED_KEYS if key in settings]:
            raise ChessexpError(
                f"callbacks.measure.{fixed[0]} cannot be set: the measures in `names` see the "
                "network as it trains, on the run's validation games. Remove it."
            )
        if not names:
            raise ChessexpError("callbacks.measure.names is empty. Name a measure in it.")
        self.measures = load_stages(_Settings(stages=plain(names), **plain(settings)))

    def check(self) -> None:
        for measure in self.measures:
            with measure.naming_keys():
                measure.check()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]

        @cache
        def sample(most: int | None) -> Sample:
            source = TrainingData(dir=data.folders, holdout=data.holdout)
            if not (drawn := sample_split([source], "validation", most)).games:
                raise ChessexpError("There are no validation games. Prepare more games.")
            return drawn

        for measure in self.measures:
            measure.context.sample = sample

    def measure(self, player: Player, trainer: Trainer) -> dict[str, float | None]:
        scalars: dict[str, float | None] = {}
        for measure in self.measures:
            label, prefix = self.labels(measure.plugin.name)
            measure.context.save_games = partial(write_games, self.pgn_path(trainer, label))
            try:
                with measure.naming_keys():
                    result = run_measure(measure, player)
            except ChessexpError as error:
                warnings.warn(f"{label} skipped step {trainer.global_step}: {error}", stacklevel=1)
                continue
            scalars |= {f"{prefix}/{key}": value for key, value in self.scalars(result).items()}
            self._log_media(prefix, result, trainer)
        return scalars

    def labels(self, measure: str) -> tuple[str, str]:
        """Return what names a measure's PGN files and warnings, and the prefix of what it logs."""
        return f"{self.name}-{measure}", f"{self.name}/{measure}"

    def scalars(self, result: Result) -> dict[str, float | None]:
        scalars = {m + end: result.summary[m + end] for m in result.tallies for end in _ENDS}
        for column, labels in result.slices.items():
            for label, tallies in labels.items():
                scalars |= {f"{m}/{column}={label}": mean(games) for m, games in tallies.items()}
        return scalars

    def _log_media(self, prefix: str, result: Result, trainer: Trainer) -> None:
        if not (logger := wandb_logger(trainer)):
            return
        import wandb

        for name, rows in result.tables.items():
            if rows:
                cells = [list(row.values()) for row in rows]
                logger.log_table(f"{prefix}/{name}", list(rows[0]), cells, step=trainer.global_step)
        pages: Any = [
            wandb.Html(replay_page(game), inject=False, data_is_not_path=True)
            for game in result.replays[: self.replays]
        ]
        if pages:
            logger.log_metrics({f"{prefix}/replays": pages}, step=trainer.global_step)


class Preset(MeasureCallback):
    """One measure, with its own settings as keys. It logs `logged` as MEASURE/FIELD."""

    measure_name: ClassVar[str]
    logged: ClassVar[Sequence[str]]  # fields of the measure's summary

    def __init__(self, every_steps: int = 1000, **settings: Any) -> None:
        PlayingCallback.__init__(self, every_steps)
        context = Context(key=lambda setting: f"callbacks.{self.name}.{setting}")
        self.measures = [load_measure(self.measure_name, plain(settings), context)]

    def labels(self, measure: str) -> tuple[str, str]:
        return self.name, measure

    def scalars(self, result: Result) -> dict[str, float | None]:
        return {field: result.summary[field] for field in self.logged}


class OpeningRank(Preset):
    name, measure_name = "opening_rank", "openings"
    logged = tuple(f + end for f in ("mean_rank", "book_depth", "book_top1") for end in _ENDS)


class StockfishMatch(Preset):
    """Plays a Lichess `level`, or else `opponent`."""

    name, measure_name = "stockfish_match", "match"
    # Elo's interval is left out: it is unbounded at a clean sweep, which would ruin a chart.
    logged = ("wins", "draws", "losses", "score", "score_low", "score_high", "elo")

    def __init__(
        self,
        every_steps: int = 5000,
        level: int | None = None,
        opponent: str | None = None,
        replays: int = REPLAYS,
        **settings: Any,
    ) -> None:
        if not opponent and level is not None:
            opponent = f"stockfish:{self.whole_number('level', level, 1, 8)}"
        super().__init__(every_steps, **settings, **({"opponent": opponent} if opponent else {}))
        self.replays = self.whole_number("replays", replays, 0)

"""Every setting of a run, as one frozen object. conf/train.yaml explains the keys."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from chessexp.config.data import DataSettings
from chessexp.config.judging import JudgeSettings
from chessexp.config.section import (
    TARGET,
    Count,
    Positive,
    Section,
    Switch,
    Target,
    Text,
    Whole,
    unknown_key,
)
from chessexp.config.training import (
    LoggerSettings,
    OptimSettings,
    TrainerSettings,
    batches_of,
    fine_tuning_rate,
)
from chessexp.errors import ChessexpError
from chessexp.migrations import upgrade_data_settings, upgrade_targets

# What ${hydra:runtime.output_dir} is until the settings have named the folder.
RUN_FOLDER = "<run folder>"
VALIDATIONS = 10
FEWEST_STEPS_BETWEEN_VALIDATIONS = 200

WATCHES_ONLY = "watches_only"  # a user's promise, among a callback's settings
_LIGHTNINGS_WATCHERS = (
    *("ModelCheckpoint", "LearningRateMonitor", "DeviceStatsMonitor", "ThroughputMonitor"),
    *("ModelSummary", "RichModelSummary", "TQDMProgressBar", "RichProgressBar"),
)

_OrEmpty = BeforeValidator(lambda settings: {} if settings is None else settings)
Callbacks = Annotated[dict[str, Target | None], _OrEmpty, BeforeValidator(upgrade_targets)]


class Budget(Section):
    prefix: ClassVar[str] = "budget."

    epochs: Positive | None = 1
    positions: Positive | None = None


class CheckpointSettings(Section):
    prefix: ClassVar[str] = "checkpoint."

    every_steps: Count = 500
    keep: Count = 2
    monitor: Text | None = "val/loss"
    mode: Literal["min", "max"] | None = None


class Size(Section):
    prefix: ClassVar[str] = "size."

    width: Count | None = None
    layers: Count | None = None
    heads: Count | None = None


class ModelSettings(Section):
    """The other keys are the architecture's arguments, and are checked against its signature."""

    model_config = ConfigDict(extra="allow")
    prefix: ClassVar[str] = "model."

    name: Text


class RunSettings(Section):
    prefix: ClassVar[str] = "run."

    study: Text = "train"
    name: Text | None = None
    reuse: Switch = False
    fresh: Switch = False
    # The rest is filled in by composing and by sweeps.
    dir: Text | None = None
    configuration: Text | None = None  # the name that it shares with its other seeds
    factors: dict[str, Any] = Field(default_factory=dict)  # how it differs within its study
    stated: list[str] = Field(default_factory=list)  # the keys that were overridden
    in_files: list[str] = Field(default_factory=list)  # set by an experiment or a user's file
    scratch_lr: float | None = None  # the default rate, where fine-tuning lowered it
    # Keys that the user added by +, or that another setting reads.
    own: list[str] = Field(default_factory=list)

    @property
    def chosen(self) -> set[str]:
        return {*self.stated, *self.in_files}

    @model_validator(mode="after")
    def _reuse_excludes_fresh(self) -> Self:
        if self.reuse and self.fresh:
            raise ChessexpError("run.reuse and run.fresh contradict each other. Set only one.")
        return self


class PrepareConfig(Section):
    """What `chessexp prepare` takes."""

    model_config = ConfigDict(extra="allow")

    data: DataSettings = Field(default_factory=DataSettings)
    run: RunSettings = Field(default_factory=RunSettings)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        own = RunSettings.of(values.get("run")).own
        for key in values.keys() - {*cls.model_fields, *own}:
            error = unknown_key("", key, cls.model_fields)
            raise ChessexpError(f"{error} Add a key of your own with +{key}=VALUE.")
        # Such a key of `size` or `data` has done its work once the others have read it.
        for name, kind in (("size", Size), ("data", DataSettings)):
            if isinstance(group := values.get(name), dict):
                spent = {key for key in group if f"{name}.{key}" in own} - kind.model_fields.keys()
                values = values | {name: {k: v for k, v in group.items() if k not in spent}}
        return upgrade_data_settings(values)

    @model_validator(mode="after")
    def _data_is_outside_the_run_folder(self) -> Self:
        if RUN_FOLDER in str(self.data.dir):
            raise ChessexpError(
                "data.dir cannot lie in a run folder that is named by its data. Set hydra.run.dir."
            )
        return self


class RunConfig(PrepareConfig):
    """What `chessexp train` takes. Making one checks it, wherever the values came from."""

    seed: Annotated[Whole, Field(lt=2**32)] = 1
    init_from: Text | None = None
    add_layers: Whole = 0
    ckpt_path: Text | None = None
    store_half: Switch = False
    calibrate_forecast: Switch = False
    budget: Budget = Field(default_factory=Budget)
    checkpoint: CheckpointSettings = Field(default_factory=CheckpointSettings)
    size: Size = Field(default_factory=Size)
    model: ModelSettings
    optim: OptimSettings
    trainer: TrainerSettings = Field(default_factory=TrainerSettings)
    logger: Annotated[LoggerSettings, _OrEmpty] = Field(default_factory=LoggerSettings)
    callbacks: Callbacks = Field(default_factory=dict)
    judge: Annotated[JudgeSettings, _OrEmpty] = Field(default_factory=JudgeSettings)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self.length()
        if self.init_from and self.ckpt_path:
            raise ChessexpError("init_from and ckpt_path both give the weights. Set only one.")
        ranks, micro_batches = self.trainer.world_size, self.trainer.accumulate_grad_batches
        if self.data.batch_size % (ranks * micro_batches):
            raise ChessexpError(
                f"data.batch_size={self.data.batch_size} must be a multiple of the number of "
                f"processes that share it (trainer.devices times trainer.num_nodes, here {ranks}) "
                f"times trainer.accumulate_grad_batches={micro_batches}."
            )
        return self

    @property
    def folder(self) -> Path:
        assert self.run.dir is not None, "the run has not been placed"
        return Path(self.run.dir)

    @property
    def folder_as_written(self) -> str:
        """The text that stands for the run's folder in other settings."""
        return str(self.folder.expanduser().resolve()) if self.run.dir else RUN_FOLDER

    @property
    def fine_tunes_at_default_rate(self) -> bool:
        """False where a program has set another rate since the config was composed."""
        scratch = self.run.scratch_lr
        return scratch is not None and self.optim.lr == fine_tuning_rate(scratch)

    @property
    def steering_callbacks(self) -> list[dict[str, Any]]:
        """The settings of the callbacks that may change the weights, or end the run."""
        return [own for own in self.callbacks.values() if own and not _only_watches(own)]

    @property
    def steers_by_metrics(self) -> bool:
        """Whether the weights may depend on what is measured, and when."""
        return bool(self.steering_callbacks) or self._waits_for_plateau

    @property
    def reads_validation(self) -> bool:
        """Whether a callback or the schedule could not work without validation games."""
        monitored = (str(own.get("monitor")) for own in self.callbacks.values() if own)
        return any(name.startswith("val/") for name in monitored) or self._waits_for_plateau

    @property
    def _waits_for_plateau(self) -> bool:
        return "Plateau" in (self.optim.scheduler or {}).get(TARGET, "")

    def length(self) -> dict[str, float]:
        """Return the settings that decide how long the run is. Of two, the shorter holds."""
        for candidates in (
            {
                "trainer.max_steps": self.trainer.max_steps,
                "trainer.max_epochs": self.trainer.max_epochs,
            },
            {"budget.positions": self.budget.positions},
            {"budget.epochs": self.budget.epochs},
        ):
            if stated := {key: amount for key, amount in candidates.items() if amount}:
                return stated
        raise ChessexpError("The run has no length. Set budget.epochs or budget.positions.")

    def total_steps(self, steps_in_data: int) -> int:
        epoch = self.trainer.epoch_steps(steps_in_data)
        in_steps = {"trainer.max_steps": 1, "budget.positions": 1 / self.data.batch_size}
        steps = min(amount * in_steps.get(key, epoch) for key, amount in self.length().items())
        return max(1, math.ceil(round(steps, 6)))

    def steps_between_validations(self, steps_in_data: int) -> int:
        trainer, epoch = self.trainer, self.trainer.epoch_steps(steps_in_data)
        if trainer.val_check_interval:
            return batches_of(trainer.val_check_interval, epoch)
        if trainer.check_val_every_n_epoch:
            return trainer.check_val_every_n_epoch * epoch
        tenth = math.ceil(self.total_steps(steps_in_data) / VALIDATIONS)
        return max(FEWEST_STEPS_BETWEEN_VALIDATIONS, tenth)

    def with_data(self, folders: list[Path]) -> Self:
        """Return the config with its data as the prepared folders."""
        places = [str(folder.resolve()) for folder in folders]
        return self.but(data=self.data.but(dir=places))

    def placed(self, folder: Path, **run: Any) -> Self:
        """Return the config with its folder, and its names, filled in."""
        place = str(folder.expanduser().resolve())
        name = run.get("name") or self.run.name or self.model.name
        named = {"name": name, "configuration": self.run.configuration or name, "dir": place}
        settled = self.but(run=self.run.but(**named | run))
        return self.of(replace_text(settled.to_dict(), RUN_FOLDER, place))


def _only_watches(callback: dict[str, Any]) -> bool:
    package, name = callback[TARGET].partition(".")[0], callback[TARGET].rpartition(".")[2]
    is_lightnings = package in ("lightning", "pytorch_lightning") and name in _LIGHTNINGS_WATCHERS
    return callback.get(WATCHES_ONLY) is True or package == "chessexp" or is_lightnings


def replace_text(settings: Any, old: str, new: str) -> Any:
    if isinstance(settings, dict):
        return {key: replace_text(value, old, new) for key, value in settings.items()}
    if isinstance(settings, list):
        return [replace_text(value, old, new) for value in settings]
    return settings.replace(old, new) if isinstance(settings, str) else settings

"""The settings under `trainer`, `optim` and `logger`."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from chessexp.config.section import (
    TARGET,
    Count,
    NotNegative,
    OneOrMany,
    Positive,
    Section,
    Switch,
    Target,
    Text,
    Whole,
    unknown_key,
)
from chessexp.errors import ChessexpError

# Lightning's arguments that mean nothing here, and what to do instead.
NOT_OFFERED = {
    "logger": "Choose logger=csv, wandb or tensorboard",
    "callbacks": "Put them under callbacks",
    "default_root_dir": "Set hydra.run.dir",
    "enable_checkpointing": "Runs always resume; set checkpoint.every_steps",
    "limit_test_batches": "Set judge.max_games",
    "limit_predict_batches": "Training predicts nothing, so leave it out",
    "use_distributed_sampler": "The loader splits each batch across the ranks, so leave it out",
    "reload_dataloaders_every_n_epochs": "The loader reshuffles every pass, so leave it out",
    "barebones": "A run needs its log and its checkpoints, so leave it out",
    "enable_autolog_hparams": "Loggers always get the config, so leave it out",
    "model_registry": "Set logger.log_model=true",
}
_PRECISIONS = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}


def _count_or_share(amount: float) -> float:
    if amount > 1 and amount % 1:
        raise ValueError("a whole number of batches, or a share up to 1.0")
    return int(amount) if amount > 1 else amount


# As in Lightning, 1 is one batch and 1.0 is all of them.
Batches = Annotated[NotNegative, AfterValidator(_count_or_share)]
SomeBatches = Annotated[Positive, AfterValidator(_count_or_share)]
Duration = (
    Annotated[str, Field(pattern=r"^\d+:\d+:\d+:\d+$")]
    | dict[Literal["weeks", "days", "hours", "minutes", "seconds"], NotNegative]
)
NoLimit = BeforeValidator(lambda value: None if value == -1 else value)


def batches_of(amount: float, whole: int) -> int:
    """Return a count of batches, or a share of `whole`, as a count.

    >>> [batches_of(amount, 50) for amount in (1, 1.0, 0.1, 80)]
    [1, 50, 5, 80]
    """
    return amount if isinstance(amount, int) else max(1, int(amount * whole))


class TrainerSettings(Section):
    """Lightning's arguments, counted in steps of the global batch. See docs/training.md."""

    prefix: ClassVar[str] = "trainer."

    max_steps: Annotated[Count | None, NoLimit] = None
    max_epochs: Annotated[Positive | None, NoLimit] = None
    max_time: Duration | None = None
    min_steps: Whole | None = None
    min_epochs: NotNegative | None = None
    limit_train_batches: SomeBatches | None = None
    overfit_batches: Batches = 0
    fast_dev_run: Switch | Whole = False

    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"] = "auto"
    devices: Count | Literal["auto"] | Annotated[list[Whole], Field(min_length=1)] = 1
    num_nodes: Count = 1
    strategy: Literal["auto", "ddp", "ddp_find_unused_parameters_true"] = "auto"
    threads: Count | None = None
    precision: Annotated[
        Literal["auto", "32-true", "bf16-mixed", "16-mixed"],
        BeforeValidator(lambda name: _PRECISIONS.get(str(name), name)),
    ] = "auto"
    compile: Switch = False
    accumulate_grad_batches: Count = 1
    gradient_clip_val: NotNegative | None = None
    gradient_clip_algorithm: Literal["norm", "value"] | None = None
    sync_batchnorm: Switch = False
    deterministic: Switch | Literal["warn"] | None = None
    benchmark: Switch | None = None
    inference_mode: Switch = False  # compiled blocks and cached tensors serve training too
    plugins: Annotated[list[Target], OneOrMany] | None = None

    val_check_interval: SomeBatches | None = None
    check_val_every_n_epoch: Count | None = None
    limit_val_batches: Batches | None = None
    num_sanity_val_steps: Annotated[int, Field(strict=True, ge=-1)] = 0
    log_every_n_steps: Count = 50
    enable_progress_bar: Switch = True
    enable_model_summary: Switch = False
    detect_anomaly: Switch = False
    profiler: Literal["simple", "advanced", "pytorch"] | Target | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported_keys(cls, values: Any) -> Any:
        for key in NOT_OFFERED.keys() & values:
            raise ChessexpError(f"trainer.{key} is not a setting here. {NOT_OFFERED[key]}.")
        return values

    @field_validator("devices", mode="before")
    @classmethod
    def _devices_are_distinct(cls, devices: Any) -> Any:
        if isinstance(devices, list) and len(set(map(str, devices))) < len(devices):
            raise ValueError("a list that names each device once")
        return "auto" if devices == -1 else devices

    @property
    def device_count(self) -> int:
        """The processes on each node. `auto` counts as one until the hardware is known."""
        if isinstance(self.devices, list):
            return len(self.devices)
        return 1 if isinstance(self.devices, str) else self.devices

    @property
    def world_size(self) -> int:
        return self.device_count * self.num_nodes

    def epoch_steps(self, steps_in_data: int) -> int:
        limit = self.overfit_batches or self.limit_train_batches or 1.0
        return min(steps_in_data, batches_of(limit, steps_in_data))


DecayRate = Annotated[NotNegative, Field(lt=1)]  # of a moving average, which at 1 would never move


def fine_tuning_rate(scratch_lr: float) -> float:
    """A few steps at the rate for random weights undo much of what a model has learnt.

    >>> fine_tuning_rate(3e-3)
    0.0003
    """
    return float(f"{scratch_lr / 10:g}")


class OptimSettings(Section):
    """conf/optim/adamw.yaml explains each. With a `_target_`, further keys are its arguments."""

    model_config = ConfigDict(extra="allow")
    prefix: ClassVar[str] = "optim."

    name: str = "adamw"  # what a stored identity means by no name; conf/train.yaml chooses Muon
    lr: NotNegative | None = None  # these three are left to a `_target_` where they are unset
    weight_decay: NotNegative | None = None
    momentum: DecayRate | None = None
    beta1: DecayRate = 0.9
    beta2: DecayRate = 0.95
    warmup_steps: Whole = 100
    decay_fraction: NotNegative = 0.7
    clip_norm: NotNegative | None = None
    scheduler: Target | None = None

    @property
    def target(self) -> dict[str, Any] | None:
        """The `_target_` of a user's optimiser, with its own arguments."""
        return dict(self.model_extra) if self.model_extra else None

    @property
    def is_muon(self) -> bool:
        return self.target is None and self.name == "muon"

    @model_validator(mode="after")
    def _is_built_in_or_a_target(self) -> Self:
        if TARGET not in (own := self.model_extra or {}):
            for key in own:
                raise unknown_key(self.prefix, key, type(self).model_fields)
            _BuiltIn.of({"name": self.name, "lr": self.lr})
        return self


class _BuiltIn(Section):
    prefix: ClassVar[str] = "optim."

    name: Literal["adamw", "muon"]
    lr: NotNegative


def _project_name(name: str) -> str:
    if len(name) > 128 or set(name) & set("/\\#?%:"):
        raise ValueError("a name of at most 128 characters, without / \\ # ? % or :")
    return name


def _tag(tag: str) -> str:
    if len(tag) > 64:
        raise ValueError("tags of at most 64 characters")
    return tag


class LoggerSettings(Section):
    """W&B's settings, beside other loggers as `logger.NAME._target_`; or one `logger._target_`."""

    model_config = ConfigDict(extra="allow")
    prefix: ClassVar[str] = "logger."

    mode: Literal["auto", "online", "offline", "disabled"] = "disabled"
    project: Annotated[Text, AfterValidator(_project_name)] = "chessexp"
    entity: Text | None = None
    tags: list[Annotated[Text, AfterValidator(_tag)]] = Field(default_factory=list)
    log_model: Switch = False

    @property
    def uses_wandb(self) -> bool:
        return self.mode != "disabled" and TARGET not in (self.model_extra or {})

    def others(self) -> dict[str, dict[str, Any]]:
        """Return the settings of each Lightning logger, by its key."""
        own = self.model_extra or {}
        if TARGET in own:
            return {"logger": self.model_dump(exclude_defaults=True, exclude={"mode"})}
        return {f"logger.{name}": settings for name, settings in own.items()}

    @model_validator(mode="after")
    def _names_loggers(self) -> Self:
        for key, settings in self.others().items():
            if not isinstance(settings, dict) or TARGET not in settings:
                name = key.removeprefix(self.prefix)
                raise unknown_key(self.prefix, name, type(self).model_fields)
        return self

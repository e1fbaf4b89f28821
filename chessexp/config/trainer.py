"""The settings under `trainer`: Lightning's arguments, counted in steps of the global batch."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from chessexp.config.instantiating import Target
from chessexp.config.section import Count, NotNegative, OneOrMany, Positive, Section, Switch, Whole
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
    """docs/training.md explains each."""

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
    def _has_a_meaning(cls, values: Any) -> Any:
        for key in NOT_OFFERED.keys() & values:
            raise ChessexpError(f"trainer.{key} is not a setting here. {NOT_OFFERED[key]}.")
        return values

    @field_validator("devices", mode="before")
    @classmethod
    def _each_once(cls, devices: Any) -> Any:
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

"""The settings under `optim`."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from chessexp.config.instantiating import TARGET, Target
from chessexp.config.section import NotNegative, Section, Whole, unknown_key

Memory = Annotated[NotNegative, Field(lt=1)]  # at 1, an average would never forget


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

    name: str = "adamw"
    lr: NotNegative | None = None  # these three are left to a `_target_` where they are unset
    weight_decay: NotNegative | None = None
    momentum: Memory | None = None
    beta1: Memory = 0.9
    beta2: Memory = 0.95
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

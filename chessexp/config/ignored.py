"""Settings that were stated, but that the rest of the config leaves without effect."""

import inspect
from collections.abc import Collection, Iterator, Mapping

from chessexp.config.run_config import RunConfig, Size
from chessexp.config.section import TARGET, flatten, targets_in
from chessexp.errors import ChessexpError

# What a user's optimiser must take for a setting to reach it.
_ARGUMENTS = {"beta1": "betas", "beta2": "betas"} | {
    name: name for name in ("lr", "weight_decay", "momentum")
}
_REPLACED_BY = {
    "optim.clip_norm": "trainer.gradient_clip_val",
    "trainer.check_val_every_n_epoch": "trainer.val_check_interval",
}


def ignored_settings(config: RunConfig) -> dict[str, str]:
    """Return the reason for each such key. A file's value may give way to a typed one."""
    typed, chosen = set(config.run.stated), config.run.chosen
    return {
        key: reason
        for key, causes, reason in _without_effect(config)
        if key in typed or (key in chosen and typed.isdisjoint(causes))
    }


def unstated(config: RunConfig, keys: Collection[str]) -> RunConfig:
    """Return the config as if nobody had stated these keys, so that they are not refused."""
    run = config.run
    stated, in_files = ([k for k in own if k not in keys] for own in (run.stated, run.in_files))
    return config.but(run=run.but(stated=stated, in_files=in_files)) if keys else config


def refuse_ignored(*runs: Mapping[str, str]) -> None:
    """Refuse a key that every run ignores. A study may hold one that only some of them read."""
    for key, reason in runs[0].items():
        if all(key in ignored for ignored in runs):
            raise ChessexpError(f"{key} would have no effect: {reason}. Leave it out.")


def _without_effect(config: RunConfig) -> Iterator[tuple[str, tuple[str, ...], str]]:
    """Yield each key that has no effect, the keys that make it so, and the reason."""
    model, optim = config.model.to_dict(), config.optim
    if not (config.init_from or config.ckpt_path):  # `starting_model` compares those with the file
        # Stating model.width as well is one more override of size.width.
        read = {
            f"size.{name}"
            for name, value in config.size
            if value is not None or f"model.{name}" in config.run.stated
        }
        reason = f"the settings of model={config.model.name} do not read it"
        if not read:
            yield "size", ("model",), reason
        for name in Size.model_fields:
            # A network without heads, say, still obeys a size that is given as a whole.
            if f"size.{name}" not in read and (name in model or read.isdisjoint(config.run.chosen)):
                yield f"size.{name}", ("model",), reason
    if model["name"] == "encoder" and model.get("bind_squares"):
        yield "model.head", ("model.bind_squares",), "model.bind_squares replaces the head"
    if optim.target is not None:
        if optim.name == "muon" and f"optim.{TARGET}" in config.run.stated:
            yield "optim", (f"optim.{TARGET}",), f"optim.{TARGET} replaces Muon"
        taken = inspect.signature(next(targets_in(optim.target))).parameters
        for name, argument in _ARGUMENTS.items():
            if argument not in taken:
                reason = f"{optim.target[TARGET]} names no argument {argument}"
                yield f"optim.{name}", ("optim", f"optim.{TARGET}"), reason
    elif not optim.is_muon and optim.momentum is not None:
        yield "optim.momentum", ("optim", "optim.name"), "AdamW has optim.beta1 in its place"
    if optim.scheduler is not None:
        causes = ("optim.scheduler", f"optim.scheduler.{TARGET}")
        for name in ("warmup_steps", "decay_fraction"):
            yield f"optim.{name}", causes, "optim.scheduler replaces the schedule"
    settings = flatten(config.to_dict())
    for key, cause in _REPLACED_BY.items():
        if settings[key] and settings[cause] is not None:
            yield key, (cause,), f"{cause} replaces it"

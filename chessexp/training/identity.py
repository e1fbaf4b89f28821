"""What makes two runs the same run: the settings, data and code that decide their weights."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chessexp.caching import digest
from chessexp.code_digests import Source, digests_of, sources_behind
from chessexp.config.run_config import RUN_FOLDER, RunConfig, replace_text
from chessexp.config.section import TARGET, flatten, targets_in
from chessexp.datamodules.manifest import read_manifest
from chessexp.training.named_files import by_content

# Every other setting decides the weights, so a key that is added later counts until it is listed.
NON_IDENTITY_KEYS = {
    **dict.fromkeys(("run", "logger", "judge", "checkpoint"), True),
    "size": True,  # through `model`
    "budget": True,  # through the length
    **dict.fromkeys(("init_from", "ckpt_path"), True),  # by their content
    "callbacks": True,  # see `steering_callbacks`
    "trainer": {
        *("max_steps", "max_epochs"),  # through the length
        *("accelerator", "devices", "num_nodes", "strategy", "threads", "compile"),
        *("accumulate_grad_batches", "deterministic", "benchmark", "inference_mode"),
        *("val_check_interval", "check_val_every_n_epoch", "limit_val_batches"),
        *("num_sanity_val_steps", "log_every_n_steps", "enable_progress_bar"),
        *("enable_model_summary", "detect_anomaly", "profiler"),
    },
}
# The rest of `data` counts by its rows.
IDENTITY_DATA_KEYS = ("filter", "holdout", "balance", "mix", "batch_size", "shuffle_window")
DATA_ROWS = "data rows"
CONTENT_KEYS = (DATA_ROWS, "init_from", "ckpt_path")  # files count by their content, not their path


@dataclass(frozen=True)
class Identity:
    settings: dict[str, Any]  # under dotted keys, apart from the length
    length: dict[str, float]
    code: dict[str, str]  # the training version, and a digest for each module that is not released
    paths: dict[str, Any] = field(default_factory=dict, compare=False)  # behind files' digests
    sources: Mapping[str, Source] = field(default_factory=dict, compare=False, repr=False)
    # The rest is what `migrations` needs to compare it with a run of an earlier release.
    model_defaults: Mapping[str, Any] = field(default_factory=dict, compare=False)
    muon_without_blocks: bool = field(default=False, compare=False)
    scratch_lr: float | None = field(default=None, compare=False)  # that fine-tuning lowered

    @property
    def hash(self) -> str:
        text = json.dumps([self.settings, self.length, self.code], sort_keys=True)
        return digest(json.dumps(json.loads(text, parse_int=float)).encode())  # 2 is 2.0


def identify(config: RunConfig) -> Identity:
    """Return the identity of a checked config whose data is prepared."""
    # These import torch, which a study that only prepares data does without.
    from chessexp.models.blocks import Block
    from chessexp.models.interface import input_columns, target_columns
    from chessexp.models.registry import build_model, find_architecture, setting_defaults
    from chessexp.notation.probing import column_functions, columns_read
    from chessexp.training.fitting import Training
    from chessexp.training.lightning_module import data_dirs

    architecture, network = (
        find_architecture(config.model.name),
        build_model(config.model.to_dict()),
    )
    layers = {type(module) for module in network.modules()}
    columns = [*input_columns(network), *target_columns(network), *config.data.columns()]
    named = [config.optim.to_dict(), config.model.to_dict(), config.trainer.plugins]
    targets = targets_in([*named, *config.steering_callbacks])
    # `Training` imports the loader, the optimisers and the training step.
    sources = sources_behind(
        [Training, architecture, *layers, *column_functions(columns), *targets]
    )

    manifests, read = map(read_manifest, data_dirs(config.data)), columns_read(columns)
    contents: dict[str, Any] = {DATA_ROWS: [each.fingerprint_for(read) for each in manifests]}
    for key, path in (("init_from", config.init_from), ("ckpt_path", config.ckpt_path)):
        if path is not None:
            contents[key] = digest(Path(path).read_bytes())
    defaults = setting_defaults(architecture)
    has_blocks = any(issubclass(layer, Block) for layer in layers)
    settings = identity_settings(config, defaults)
    # These hold only words, which a run folder may happen to be named after.
    is_built_in = architecture.__module__.startswith("chessexp.")
    words = ("data.", "trainer.", "optim.name", "model." if is_built_in else "model.name")
    digests = {
        key: content
        for key, value in settings.items()
        if not (key.startswith(words) or key.endswith(TARGET))
        and (content := by_content(value, config.folder_as_written)) != value
    }
    return Identity(
        settings=settings | digests | contents,
        paths={key: settings[key] for key in digests},
        length=config.length(),
        code=digests_of(sources),
        sources=sources,
        model_defaults=defaults,
        muon_without_blocks=config.optim.is_muon and not has_blocks,
        scratch_lr=config.run.scratch_lr if config.fine_tunes_at_default_rate else None,
    )


def identity_settings(config: RunConfig, model_defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that can change the weights, where they are not at their default.

    Leaving defaults out lets a later release add a key and keep the identity of earlier runs.
    """
    settings = config.model_dump(mode="json", exclude=NON_IDENTITY_KEYS, exclude_defaults=True)  # type: ignore[arg-type]
    data = settings.get("data", {})
    settings["data"] = {key: data[key] for key in IDENTITY_DATA_KEYS if key in data}
    settings["model"] = {
        key: value
        for key, value in settings["model"].items()
        if key not in model_defaults or value != model_defaults[key]
    }
    if config.steers_by_metrics:
        steering = config.steering_callbacks
        monitored = [str(own.get("monitor") or "val/") for own in steering]
        needs_watchers = not all(name.startswith(("val/", "train/")) for name in monitored)
        settings["callbacks"] = {
            name: own
            for name, own in config.callbacks.items()
            if own in steering or (own and needs_watchers)
        }
        trainer = config.trainer
        # As text, since 1 and 1.0 mean different amounts.
        settings["validation"] = (
            f"every {trainer.val_check_interval} steps or {trainer.check_val_every_n_epoch} "
            f"epochs, on {trainer.limit_val_batches} batches of "
            f"{config.data.max_validation_positions} positions"
        )
    return dict(replace_text(flatten(settings), config.folder_as_written, RUN_FOLDER))


def differences(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Return a phrase for each setting that differs, a class or name first.

    >>> differences({"seed": 2, "model.name": "encoder"}, {"model.name": "decoder"})
    ['model.name was "encoder" and is now "decoder"', 'seed was 2 and is now unset']
    """
    before, after = ({key: [side[key]] for key in side} for side in (earlier, now))
    keys = [key for key in {**earlier, **now} if before.get(key) != after.get(key)]
    keys.sort(key=lambda key: not key.endswith((".name", TARGET)))

    def shown(side: Mapping[str, Any], key: str) -> str:
        return json.dumps(side[key]) if key in side else "unset"

    return [f"{key} was {shown(earlier, key)} and is now {shown(now, key)}" for key in keys]

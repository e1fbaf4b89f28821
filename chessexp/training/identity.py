"""A run's identity, from its checked config, its prepared data and the code that it will run."""

from pathlib import Path
from typing import Any

from torch import nn

from chessexp.code_digests import code_digests
from chessexp.config.identity import (
    DATA_ROWS,
    Identity,
    deciding_settings,
    digest,
    first_released_settings,
    steering_callbacks,
)
from chessexp.config.run_config import RunConfig
from chessexp.config.section import targets_in
from chessexp.datamodules.loading import (
    batch_fields,
    filters,
    row_groups,
)
from chessexp.datamodules.loading.loader import ShuffledBatches
from chessexp.datamodules.loading.selection import select
from chessexp.datamodules.manifest import read_manifest
from chessexp.models import interface
from chessexp.models.interface import input_columns, target_columns
from chessexp.models.optimizers import build_optimizer, group_linear_weights
from chessexp.models.registry import build_model, find_architecture, setting_defaults
from chessexp.notation.probing import column_functions
from chessexp.training.forecast_calibration import ForecastCalibration
from chessexp.training.lightning_module import ChessModule, data_dirs

# Imports are not followed through the loader's package, where most edits change no batch.
_LOADER_HELPERS = (batch_fields, filters, row_groups)


def identify(config: RunConfig) -> Identity:
    network = build_model(config.model.to_dict())
    contents: dict[str, Any] = {
        DATA_ROWS: [read_manifest(folder).fingerprint for folder in data_dirs(config.data)]
    }
    for key, path in (("init_from", config.init_from), ("ckpt_path", config.ckpt_path)):
        if path is not None:
            contents[key] = digest(Path(path).read_bytes())
    architecture = find_architecture(config.model.name)
    defaults = setting_defaults(architecture)
    return Identity(
        settings=deciding_settings(config, defaults) | contents,
        length=config.length(),
        code=code_digests(_code_behind(config, architecture, network)),
        model_defaults=defaults,
        as_first_released=first_released_settings(config) | contents,
        fits_first_release=not config.optim.is_muon or bool(group_linear_weights(network).hidden),
        scratch_lr=config.run.scratch_lr if config.fine_tunes_at_default_rate else None,
    )


def _code_behind(config: RunConfig, architecture: type, network: nn.Module) -> list[Any]:
    inputs, targets = input_columns(network), target_columns(network)
    named = [config.optim.to_dict(), config.model.to_dict(), config.trainer.plugins]
    return [
        *(architecture, type(network), build_optimizer),
        *(ChessModule, interface),  # the step
        *(ShuffledBatches, select, *_LOADER_HELPERS),  # the rows that it is given
        *([ForecastCalibration] if config.calibrate_forecast else []),
        *column_functions([*inputs, *targets, *config.data.filter.columns()]),
        *targets_in([*named, *steering_callbacks(config.callbacks)]),
    ]

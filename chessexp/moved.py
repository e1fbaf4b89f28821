"""Import paths of earlier releases, and the import hook that keeps them working."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# Beneath `chessexp`: a module or package and where it is now, or MODULE:NAME and where that is.
MOVED = {
    "datamodules.datamodule": "datamodules.loading.datamodule",
    "datamodules.filters": "datamodules.loading.filters",
    "datamodules.games": "datamodules.preparing.games",
    "datamodules.inspection": "datamodules.loading.inspection",
    "datamodules.loader": "datamodules.loading.loader",
    "datamodules.pgn": "datamodules.preparing.pgn",
    "datamodules.pipeline": "datamodules.preparing.pipeline",
    "datamodules.position_features": "datamodules.loading.position_features",
    "datamodules.prepare": "datamodules.preparing.prepare",
    "datamodules.prepare_settings": "config.preparing",
    "datamodules.prepared_games": "datamodules.loading.prepared_games",
    "datamodules.row_groups": "datamodules.loading.row_groups",
    "datamodules.rows": "datamodules.preparing.rows",
    "datamodules.selection": "datamodules.loading.selection",
    "datamodules.shard_writer": "datamodules.preparing.shard_writer",
    "datamodules.sources": "datamodules.preparing.sources",
    "datamodules.tally": "datamodules.preparing.tally",
    "datamodules.time_controls": "notation.time_controls",
    "evaluation.accuracy": "evaluation.analysis.accuracy",
    "evaluation.analyst": "evaluation.analysis.analyst",
    "evaluation.annotation": "evaluation.analysis.annotation",
    "evaluation.books": "evaluation.openings.books",
    "evaluation.explorer": "evaluation.openings.explorer",
    "evaluation.game_analysis": "evaluation.analysis.game_analysis",
    "evaluation.given_material": "evaluation.analysis.given_material",
    "evaluation.ladder": "evaluation.matches.ladder",
    "evaluation.match_openings": "evaluation.matches.starts",
    "evaluation.matches": "evaluation.matches.playing",
    "evaluation.openings": "evaluation.openings.ranks",
    "evaluation.phases": "notation.phases",
    "evaluation.puzzle_file": "evaluation.puzzles.puzzle_file",
    "evaluation.puzzles": "evaluation.puzzles.solving",
    "models.lightning_module": "training.lightning_module",
    "players.uci_engine": "players.engine_players",
    "serving.pasted_games": "serving.web.pasted_games",
    "serving.second_opinion": "serving.web.second_opinion",
    "serving.uci_engine": "serving.uci.engine",
    "serving.uci_messages": "serving.uci.messages",
    "serving.uci_options": "serving.uci.options",
    "serving.uci_player": "serving.uci.player",
    "serving.web_app": "serving.web.app",
    "serving.web_games": "serving.web.games",
    "serving.web_server": "serving.web.server",
    "studies.comparisons": "studies.reporting.comparisons",
    "studies.effects": "studies.reporting.effects",
    "studies.jobs": "studies.sweeping.jobs",
    "studies.judge_settings": "studies.judging.judge_settings",
    "studies.judgements": "studies.judging.judgements",
    "studies.judging": "studies.judging.examiner",
    "studies.launchers": "studies.sweeping.launchers",
    "studies.learning_curves": "studies.reporting.learning_curves",
    "studies.planning": "studies.sweeping.planning",
    "studies.report": "studies.reporting.report",
    "studies.report_files": "studies.reporting.report_files",
    "studies.report_tables": "studies.reporting.report_tables",
    "studies.report_warnings": "studies.reporting.report_warnings",
    "studies.slurm": "studies.sweeping.slurm",
    "studies.slurm_launcher": "studies.sweeping.slurm_launcher",
    "studies.status": "studies.sweeping.status",
    "studies.sweep_file": "studies.sweeping.sweep_file",
    "studies.sweeping": "studies.sweeping.running",
    "studies.syncing": "training.tracking.syncing",
    "studies.workspace": "training.tracking.workspace",
    "training.checkpoints": "training.callbacks.checkpoints",
    "training.compose": "config.compose",
    "training.metrics_file": "training.tracking.metrics_file",
    "training.opening_rank": "training.callbacks.opening_rank",
    "training.overrides": "config.overrides",
    "training.playing_callback": "training.callbacks.playing_callback",
    "training.progress": "training.callbacks.progress",
    "training.stockfish_match": "training.callbacks.stockfish_match",
    "training.wandb_logging": "training.tracking.wandb_logging",
    "training.wandb_mode": "training.tracking.wandb_mode",
    "datamodules.position_features:PIECE_VALUES": "notation.columns.built_in:PAWNS_BY_TOKEN",
    "datamodules.position_features:material_balance": "notation.columns.built_in:material_balance",
    "datamodules.loader:Rows": "datamodules.loading.loader:Fields",
    "models.squares.board:PIECE_VALUES": "models.squares.board:SQUARE_STATES",
    "serving.opinions:MAX_RATING": "notation.ratings:MAX_RATING",
    "studies.slurm:adopt_resources": "studies.sweeping.slurm_resources:adopt_resources",
    "studies.slurm:resources": "studies.sweeping.slurm_resources:resources",
    "training.wandb_logging:SECONDS_TO_START": "training.tracking.wandb_start:SECONDS_TO_START",
    "training.settings": "released",
    "training.launch:checked": "released:checked",
    "training.launch:settle": "released:settle",
    "training.processes:check_processes": "released:check_processes",
    "training.processes:cpu_threads": "released:cpu_threads",
    "training.hardware:hardware_arguments": "released:hardware_arguments",
    "training.fitting:check_parts": "released:check_parts",
    "training.fitting:build_callbacks": "released:build_callbacks",
    "training.fitting:open_data": "released:open_data",
    "training.starting_model:adopt_architecture": "released:adopt_architecture",
    "training.starting_model:starting_network": "released:starting_network",
    "training.run_folder:identity": "released:identity",
    "training.run_folder:settings_hash": "released:settings_hash",
    "training.run_folder:check_same_run": "released:check_same_run",
    "training.run_folder:begin_run": "released:begin_run",
    "datamodules.filters:whole_number": "released:whole_number",
    "datamodules.prepare_settings:require_whole_number": "released:require_whole_number",
    "training.run_folder:read_versioned": "config.stored:read_versioned",
    "training.run_folder:digest": "config.identity:digest",
    "training.fitting:VALIDATIONS": "config.run_config:VALIDATIONS",
    "training.fitting:FEWEST_STEPS_BETWEEN_VALIDATIONS": (
        "config.run_config:FEWEST_STEPS_BETWEEN_VALIDATIONS"
    ),
    "studies.planning:LOADER_KEYS": "config.data:LOADER_KEYS",
    "evaluation.move_matching:RATING_BAND": "evaluation.move_slices:RATING_BAND",
    "datamodules.pgn.tags:read_result": "datamodules.preparing.pgn.results:read_result",
    "studies.learning_curves:COLOURS": "studies.reporting.figures.canvas:COLOURS",
    "studies.learning_curves:DASHES": "studies.reporting.figures.canvas:DASHES",
    "studies.learning_curves:STYLE": "studies.reporting.figures.canvas:STYLE",
    "studies.study_runs:SETTINGS_THAT_MATTER": "studies.study_folder:SETTINGS_THAT_MATTER",
}
_ROOT = "chessexp."


def _today(module: str) -> str:
    """Return the present name of a module, which may lie in a package that has moved."""
    parent, _, last = module.rpartition(".")
    if module in MOVED:
        return MOVED[module]
    # Where a module became a package, that package's own modules have not moved.
    is_moved = parent in MOVED and not MOVED[parent].startswith(f"{parent}.")
    return f"{MOVED[parent]}.{last}" if is_moved else module


def _moved_name(module: str, name: str) -> Any:
    for old, new in MOVED.items():
        place, _, old_name = old.partition(":")
        if old_name == name and _today(place) == module:
            new_module, _, new_name = new.partition(":")
            return getattr(importlib.import_module(_ROOT + new_module), new_name)
    was_module = module in MOVED and not name.startswith("__")
    if was_module and not importlib.util.find_spec(f"{_ROOT}{module}.{name}"):
        return getattr(importlib.import_module(_ROOT + MOVED[module]), name)
    raise AttributeError(f"module {_ROOT + module!r} has no attribute {name!r}")


class _Alias(SourceFileLoader):
    """Gives the moved module itself, so that both paths share its classes and its state."""

    def __init__(self, old_name: str, spec: ModuleSpec) -> None:
        super().__init__(old_name, str(spec.origin))
        self.new_name = spec.name

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = importlib.import_module(self.new_name)


class _Forwarding(SourceFileLoader):
    """Loads a module that some names have left."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(_moved_name, self.name.removeprefix(_ROOT))


class MovedFinder:
    def __init__(self) -> None:
        self._forwarding = {_today(old.partition(":")[0]) for old in MOVED if ":" in old}
        self._forwarding |= {old for old, new in MOVED.items() if new.startswith(f"{old}.")}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(_ROOT):
            return None
        module = name.removeprefix(_ROOT)
        if module in self._forwarding and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _Forwarding(name, str(spec.origin))
            return spec
        if (new := _today(module)) != module and (spec := importlib.util.find_spec(_ROOT + new)):
            return ModuleSpec(name, _Alias(name, spec), origin=spec.origin)
        return None

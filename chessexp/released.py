"""Functions of the first release that took the whole config as a dict, on the typed one.

Nothing in chessexp calls them: `chessexp.moved` leads their old names here.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chessexp.config.compose import Config, resolve
from chessexp.config.identity import Identity
from chessexp.config.run_config import RunConfig
from chessexp.config.stored import read_versioned
from chessexp.errors import ChessexpError
from chessexp.training import launch, processes
from chessexp.training.claiming import Claim
from chessexp.training.run_folder import OUTPUTS, RECORD_FILE, RunRecord, folder_name
from chessexp.training.stored_runs import RunFinder


class Rule(NamedTuple):
    allows: Callable[[Any], bool]
    description: str

    def or_null(self) -> "Rule":
        return Rule(lambda value: value is None or self.allows(value), self.description)


def _typed(config: Mapping[str, Any]) -> RunConfig:
    return RunConfig.of(resolve(config))


def check_settings(config: Config) -> None:
    _typed(config)


def world_size(config: Config) -> int:
    return _typed(config).trainer.world_size


def length(config: Config) -> tuple[str, float]:
    return next(iter(_typed(config).length().items()))


def total_steps(config: Config, steps_per_epoch: int) -> int:
    return _typed(config).total_steps(steps_per_epoch)


def check_processes(config: Config) -> None:
    processes.require_processes(_typed(config).trainer)


def cpu_threads(config: Config) -> int:
    return processes.threads_for(_typed(config).trainer)


def checked(config: Config) -> Config:
    return launch.check(config).to_dict()


def check_parts(config: Config) -> None:
    launch.check(config)


def adopt_architecture(config: Config) -> None:
    config.update(checked(config))


def hardware_arguments(config: Config) -> dict[str, Any]:
    from chessexp.training.hardware import device_arguments

    return device_arguments(_typed(config).trainer)


def build_callbacks(config: Config) -> list[Any]:
    from chessexp.training.parts import callbacks_of

    return callbacks_of(config["callbacks"] or {})


def open_data(config: Config) -> Any:
    from chessexp.datamodules.loading.datamodule import PositionsDataModule

    return PositionsDataModule(config["data"]["dir"], config["data"], config["seed"])


def starting_network(config: Config) -> Any:
    from chessexp.training.starting_model import first_network

    return first_network(config["model"], config["init_from"], config["seed"])


def _identity(config: Config, folders: Sequence[Path]) -> Identity:
    from chessexp.training.identifying import identify

    return identify(_typed(config).with_data(list(folders)))


def identity(config: Config, data_folders: Sequence[Path]) -> dict[str, Any]:
    return _identity(config, data_folders).settings


def settings_hash(config: Config, data_folders: Sequence[Path]) -> str:
    return _identity(config, data_folders).hash


def settle(config: Config, folders: Sequence[Path]) -> None:
    typed = _typed(config).with_data(list(folders))
    run, name = typed.run, typed.run.name or typed.model.name
    finder = RunFinder((OUTPUTS / folder_name(run.study)).resolve())
    folder = run.dir or finder.choose(name, _identity(config, folders), run, any_name=False)
    config.update(typed.placed(Path(folder)).to_dict())


def check_same_run(folder: Path, settings: dict[str, Any], steps: int) -> dict[str, Any] | None:
    record = RunRecord.read(folder)
    wanted = Identity(settings, {}, (record and record.code) or {}, as_first_released=settings)
    Claim(folder, wanted, steps, reuse=True).stored()
    return read_versioned(folder / RECORD_FILE)


def begin_run(config: Config, settings: dict[str, Any], steps: int) -> None:
    typed = _typed(config)
    wanted = _identity(config, [Path(folder) for folder in config["data"]["dir"]])
    Claim(typed.folder, wanted, steps, reuse=True).begin(typed)


def whole_number(key: str, value: Any, lowest: int) -> int:
    if type(value) not in (int, float) or value % 1 or value < lowest:
        raise ChessexpError(f"{key}={value} is not usable. Give a whole number, {lowest} or more.")
    return int(value)


def require_whole_number(name: str, value: Any, *, at_least: int) -> None:
    whole_number(f"data.{name}", value, at_least)

"""Composing a config with Hydra, and saying in one line why that failed."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from chessexp.config.overrides import escape_interpolations, parse_override, to_grammar
from chessexp.config.section import flatten
from chessexp.errors import ChessexpError, one_line

BUDGET_KEYS = ("budget.epochs", "budget.positions")

Config = dict[str, Any]  # composed and resolved


def compose_config(
    overrides: Sequence[str] = (), *, name: str = "train", config_dir: Path | None = None
) -> DictConfig:
    """Return the config of `chessexp train` (or `prepare`) for overrides as a user types them."""
    with Composer(name, config_dir) as composer:
        return job_settings(composer.compose_typed(overrides))


class Composer:
    """Hydra, initialised for the length of a `with` block."""

    def __init__(self, name: str, config_dir: Path | None = None) -> None:
        self.name = name
        self._search_path = []
        if config_dir is not None:
            config_dir = config_dir.expanduser().resolve()
            if not config_dir.is_dir():
                raise ChessexpError(f"--config-dir {config_dir} is not a folder. Check the path.")
            location = to_grammar("", [f"file://{config_dir}"])
            self._search_path = [f"hydra.searchpath={location}"]

    def __enter__(self) -> "Composer":
        self._hydra = hydra.initialize_config_module(
            "chessexp.conf", job_name=self.name, version_base="1.3"
        )
        self._hydra.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._hydra.__exit__(*exception)

    @property
    def loader(self) -> Any:
        return GlobalHydra.instance().config_loader()

    def context(self, composed: DictConfig) -> HydraContext:
        """Return what one of Hydra's launchers needs to be set up."""
        return HydraContext(self.loader, Callbacks(composed))

    def compose_typed(self, overrides: Sequence[str]) -> DictConfig:
        return self.compose([line for typed in overrides for line in parse_override(typed).lines()])

    def compose(self, lines: Sequence[str]) -> DictConfig:
        """Return the whole config, `hydra` included, for overrides in Hydra's grammar."""
        try:
            return self._compose([*lines, *_clear_other_budget(lines)])
        except MissingConfigException as error:
            group, _, choice = (error.missing_cfg_file or "").rpartition("/")
            raise ChessexpError(
                f"There is no {group}={choice}. Choose one of {', '.join(error.options or ['-'])}, "
                f"or pass --config-dir with a folder that holds {group}/{choice}.yaml."
            ) from error
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise ChessexpError(self._explain(error, lines)) from error

    def _compose(self, lines: Sequence[str]) -> DictConfig:
        return hydra.compose(self.name, [*self._search_path, *lines], return_hydra_config=True)

    def _explain(self, error: Exception, lines: Sequence[str]) -> str:
        unknown = re.match(r"Could not override '([^']+)'", str(error))
        if unknown is None:
            cause = str(error.__cause__ or "").partition("\n")[0]
            return f"The settings cannot be composed: {one_line(error)} {cause}"
        key = unknown[1]
        groups = [*self.loader.list_groups(""), "data/filter", "hydra/launcher"]
        choices = [line for line in lines if line.partition("=")[0] in groups]
        try:
            settings = OmegaConf.to_container(self._compose(choices))
        except HydraException:
            settings = OmegaConf.to_container(self._compose([]))
        known = [*flatten(cast(Config, settings)), *groups]
        guesses = difflib.get_close_matches(key, [name for name in known if name != key], 1, 0.7)
        guesses += [name for name in known if name.endswith("." + key.rpartition(".")[2])]
        hint = f" Did you mean {guesses[0]}?" if guesses else ""
        return f"{key} is not a setting.{hint} `chessexp {self.name} --cfg job` lists them all."


def launches_here(composed: DictConfig) -> bool:
    return bool(composed.hydra.launcher._target_.endswith(".BasicLauncher"))


def job_settings(composed: DictConfig) -> DictConfig:
    """Return the config without its `hydra` node, whose run folder and overrides go to `run`."""
    with resolving():
        folder = str(composed.hydra.run.dir)
    settings = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    stated = cast(list[str], OmegaConf.to_container(composed.hydra.overrides.task))
    with open_dict(settings):
        settings.run.dir = None if folder == "auto" else escape_interpolations(folder)
        settings.run.stated = [line.partition("=")[0].lstrip("+~") for line in stated]
        settings.run.factors = {}
    return settings


def resolve(config: Mapping[str, Any] | DictConfig) -> Config:
    """Return the config as plain dicts and lists that share nothing with it."""
    if not isinstance(config, DictConfig):
        return cast(Config, yaml.safe_load(yaml.safe_dump(dict(config), sort_keys=False)))
    with resolving():
        return cast(Config, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


@contextmanager
def resolving() -> Iterator[None]:
    try:
        yield
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise ChessexpError(f"{error.full_key} has no value: {cause}. Set it.") from error


def _clear_other_budget(lines: Sequence[str]) -> list[str]:
    """Make the budget stated last the only one, whatever an experiment or a sweep had set."""
    for line in reversed(lines):
        key, _, value = line.partition("=")
        if key in BUDGET_KEYS and value != "null":
            return [f"{other}=null" for other in BUDGET_KEYS if other != key]
    return []

"""Composing a config with Hydra, and saying in one line why that failed."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra._internal.callbacks import Callbacks
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from chessexp.caching import read_cached
from chessexp.config.data import FilterSettings, PrepareSettings, shipped_presets
from chessexp.config.overrides import escape_interpolations, parse_override, to_grammar
from chessexp.config.run_config import RUN_FOLDER, RunConfig
from chessexp.config.section import flatten, plain
from chessexp.config.training import NOT_OFFERED, TrainerSettings, fine_tuning_rate
from chessexp.errors import ChessexpError, did_you_mean, one_line
from chessexp.files import atomic_path

BUDGET_KEYS = ("budget.epochs", "budget.positions")
# Users cannot know which of these a YAML file lists, so each works with or without Hydra's +.
OPTIONAL_KEYS = (
    *(f"trainer.{key}" for key in (*TrainerSettings.model_fields, *NOT_OFFERED)),
    *("optim._target_", "optim.momentum", "optim.scheduler", "logger._target_"),
    *("data.filter.where", "ckpt_path", "run.reuse", "run.fresh"),
)
_SIZE_KEYS = {"size.width", "size.layers", "size.heads"}
_GROUPS = ("model", "size", "optim")
_SHIPPED = "main"  # Hydra's name for the source of the primary config

Config = dict[str, Any]  # composed and resolved, but not checked


def load_config(overrides: Sequence[str] = (), *, config_dir: Path | None = None) -> RunConfig:
    """Return the checked config of `chessexp train` for overrides as a user types them.

    >>> load_config(["model=decoder", "trainer.max_steps=1e3"]).trainer.max_steps
    1000
    """
    return RunConfig.of(resolve(compose_config(overrides, config_dir=config_dir)))


def compose_config(
    overrides: Sequence[str] = (), *, name: str = "train", config_dir: Path | None = None
) -> DictConfig:
    """Return the config of `chessexp train` (or `prepare`), still open to changes."""
    with Composer(name, config_dir) as composer:
        return job_settings(composer.compose_typed(overrides))


class Composer:
    """Hydra, initialised for the length of a `with` block."""

    def __init__(self, name: str, config_dir: Path | None = None) -> None:
        self.name = name
        self._search_path = []
        if config_dir is not None:
            config_dir = Path(config_dir).expanduser().resolve()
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
            completed = [*map(_add_if_optional, lines), *_clear_other_budget(lines)]
            composed = self._compose(completed)
            in_files = keys_in_files(self.loader, self.name, [*self._search_path, *completed])
            typed = dict(line.lstrip("+").partition("=")[::2] for line in lines)
            if "optim" not in (*typed, *in_files) and _replaces_muon(composed):
                composed = self._compose(["optim=adamw", *completed])
                del composed.hydra.overrides.task[0]  # the user did not state it
            OmegaConf.update(composed, "run.in_files", in_files, force_add=True)
            self._expand_same_size_as(OmegaConf.select(composed, "data.filter"))
            _drop_replaced_games(composed, typed)
            _drop_replaced_mix(composed, typed)
        except MissingConfigException as error:
            group, _, choice = (error.missing_cfg_file or "").rpartition("/")
            options = error.options or ["-"]
            raise ChessexpError(
                f"There is no {group}={choice}. {did_you_mean(choice, options)} Choose one of "
                f"{', '.join(options)}, or pass --config-dir with a folder that holds "
                f"{group}/{choice}.yaml."
            ) from error
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise ChessexpError(self._explain(error, lines)) from error
        return composed

    def _compose(self, lines: Sequence[str]) -> DictConfig:
        return hydra.compose(self.name, [*self._search_path, *lines], return_hydra_config=True)

    def _expand_same_size_as(self, row_filter: Any, within: Sequence[str] = ()) -> None:
        """Replace a user's preset in `same_size_as` by its keys, since a job has no search path."""
        name = row_filter.get("same_size_as") if isinstance(row_filter, DictConfig) else None
        if not isinstance(name, str) or name in shipped_presets():
            return
        if name in within:
            raise ValueError(f"the filter {name} has the same size as itself. Name another.")
        reference = self._compose([f"data/filter={name}"]).data.filter
        self._expand_same_size_as(reference, [*within, name])
        defaults = FilterSettings().to_dict()
        stated = resolve(reference).items()
        row_filter.same_size_as = {k: v for k, v in stated if k not in defaults or v != defaults[k]}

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
        known = [*flatten(cast(Config, settings)), *groups, *OPTIONAL_KEYS]
        elsewhere = [name for name in known if name.endswith("." + key.rpartition(".")[2])]
        own = [name for name in elsewhere if name != key and not name.startswith("hydra.")]
        hint = f"Did you mean {own[0]}?" if own else did_you_mean(key, known)
        return f"{key} is not a setting. {hint} `chessexp {self.name} --cfg job` lists them all."


def copy_config_dir(source: Path, copy: Path, groups: Iterable[str]) -> None:
    """Copy a user's YAML. Only that of the config groups, since the folder may hold anything."""
    source = source.expanduser().resolve()
    patterns = {"*.yaml", *(f"{re.split('[/@]', group)[0]}/**/*.yaml" for group in groups)}
    found = [file for pattern in patterns for file in source.glob(pattern)]
    contents = {copy / file.relative_to(source): file.read_bytes() for file in found}
    copy.mkdir(exist_ok=True)
    for file in set(copy.rglob("*.yaml")).difference(contents):
        file.unlink()
    for file, content in contents.items():
        with atomic_path(file) as partial:
            partial.write_bytes(content)


def launches_here(composed: DictConfig) -> bool:
    return bool(composed.hydra.launcher._target_.endswith(".BasicLauncher"))


def job_settings(composed: DictConfig, number: int = 0) -> DictConfig:
    """Return the config without its `hydra` node, whose run folder and overrides go to `run`."""
    settings = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    written = flatten(cast(Config, OmegaConf.to_container(settings)))
    with resolving(), _hydra_resolver(composed, number) as folder:
        for key in (key for key, value in written.items() if "${hydra:" in str(value)):
            OmegaConf.update(settings, key, plain(OmegaConf.select(settings, key)), merge=False)
    typed = cast(list[str], OmegaConf.to_container(composed.hydra.overrides.task))
    keys = [line.partition("=")[0] for line in typed]
    added = {key.lstrip("+").partition(".")[0] for key in keys if key.startswith("+")}
    read = set(re.findall(r"\$\{([\w.]+)\}", str(list(written.values()))))
    own = added | read | {key.partition(".")[0] for key in read}
    with open_dict(settings):
        settings.run.dir = folder and escape_interpolations(folder)
        settings.run.stated = [key.lstrip("+~") for key in keys]
        settings.run.own = sorted(own - RunConfig.model_fields.keys() - _SIZE_KEYS)
        settings.run.factors = {}
        chosen = {*settings.run.stated, *settings.run.get("in_files", ())}
        settings.data.stated = [k for k in PrepareSettings.model_fields if f"data.{k}" in chosen]
        with resolving():
            _clear_unread_size(settings, str(list(written.values())))
            _lower_fine_tuning_rate(settings)
    return settings


def _clear_unread_size(settings: DictConfig, written: str) -> None:
    """Leave in `size` only what the model has, or what an interpolation may read."""
    for key, value in dict(settings.get("size") or {}).items():
        is_read = "${size}" in written or re.search(rf"\$\{{[^}}]*\b{key}\b", written)
        if not is_read and value != OmegaConf.select(settings, f"model.{key}"):
            settings.size[key] = None


def _lower_fine_tuning_rate(settings: DictConfig) -> None:
    chosen = [*settings.run.stated, *settings.run.get("in_files", ())]
    if settings.get("init_from") and "optim.lr" not in chosen:
        rate = OmegaConf.select(settings, "optim.lr")
        if isinstance(rate, float):
            settings.run.scratch_lr = rate
            settings.optim.lr = fine_tuning_rate(rate)


@contextmanager
def _hydra_resolver(composed: DictConfig, number: int) -> Iterator[str | None]:
    """Make ${hydra:KEY} work as under @hydra.main, and yield the run's folder if it is fixed."""
    shared, node = HydraConfig.instance(), composed.hydra
    earlier, written = shared.cfg, cast(Config, OmegaConf.to_container(node.run))["dir"]
    node.job.num, node.job.id = number, str(number)
    try:
        if "${hydra:" in str(written):
            shared.set_config(composed)
        folder = None if written == "auto" else str(node.run.dir)
        OmegaConf.set_readonly(node, False)
        place = escape_interpolations(str(Path(folder).resolve())) if folder else RUN_FOLDER
        node.runtime.output_dir = node.run.dir = place
        shared.set_config(composed)
        yield folder
    finally:
        shared.cfg = earlier
        OmegaConf.set_readonly(node, False)
        node.run.dir = written


def resolve(config: Mapping[str, Any] | DictConfig | RunConfig) -> Config:
    """Return the config as plain dicts and lists that share nothing with it."""
    if not isinstance(config, DictConfig):
        return cast(Config, plain(config))
    with resolving():
        return cast(Config, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


@contextmanager
def resolving() -> Iterator[None]:
    try:
        yield
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise ChessexpError(f"{error.full_key} has no value: {cause}. Set it.") from error


def _replaces_muon(composed: DictConfig) -> bool:
    """Tell whether single keys name another optimiser, not to inherit Muon's momentum."""
    optim = composed.get("optim") or {}
    return "_target_" in optim or optim.get("name") == "adamw"


def _add_if_optional(line: str) -> str:
    key = line.partition("=")[0].lstrip("+")
    is_optional = f"{key}.".startswith(tuple(f"{name}." for name in OPTIONAL_KEYS))
    return f"++{line.lstrip('+')}" if is_optional else line


def _drop_replaced_games(composed: DictConfig, typed: Mapping[str, str]) -> None:
    """Let prepared sets that the user names replace an experiment's source."""
    if "data.dir" not in typed or typed.keys() & {"data", "data.source", "data.month"}:
        return
    read = partial(OmegaConf.select, composed, throw_on_resolution_failure=False)
    sources, folders = (_as_list(read(f"data.{key}")) for key in ("source", "dir"))
    if not sources or not folders:
        return
    if len(folders) == 1 and not glob.has_magic(folders[0]):
        manifest = read_cached(Path(folders[0], "manifest.json").expanduser())
        if not isinstance(manifest, dict):
            return  # a folder to prepare the experiment's games in
        held = _as_list(manifest.get("source"))
        if [Path(name).name for name in held] == [Path(name).name for name in sources]:
            return  # it was that, and is still checked against them
    composed.data.source = None


def _as_list(names: Any) -> list[str]:
    names = plain(names)
    return [str(name) for name in (names if isinstance(names, list) else [names]) if name]


def _drop_replaced_mix(composed: DictConfig, typed: Mapping[str, str]) -> None:
    """Let one set that the user names take the place of an experiment's mix of several."""
    if "data.mix" in typed or OmegaConf.select(composed, "data.mix") is None:
        return
    if "data.source" in typed and "data.dir" not in typed:
        composed.data.dir = None
    if typed.keys() & {"data.source", "data.dir"} and not OmegaConf.is_list(composed.data.dir):
        composed.data.mix = None


def _clear_other_budget(lines: Sequence[str]) -> list[str]:
    """Make the budget stated last the only one, whatever an experiment or a sweep had set."""
    for line in reversed(lines):
        key, _, value = line.lstrip("+").partition("=")
        if key in BUDGET_KEYS and value != "null":
            return [f"{other}=null" for other in BUDGET_KEYS if other != key]
    return []


def keys_in_files(loader: Any, name: str, overrides: Sequence[str]) -> list[str]:
    """Return the keys that an experiment or a user's file sets, and the groups it chooses."""
    parsed, files = loader._parse_overrides_and_create_caching_repo(name, list(overrides))
    used = create_defaults_list(files, name, parsed, prepend_hydra=True, skip_missing=False)
    keys: set[str] = set()
    for default in used.defaults:
        if str(default.package).partition(".")[0] == "hydra":
            continue
        file = files.load_config(default.config_path)
        if file.provider != _SHIPPED or str(default.config_path).startswith("experiment/"):
            keys.update(_keys_of(file, default.package))
    return sorted(keys)


def _keys_of(file: Any, package: str | None) -> Iterator[str]:
    content: Any = OmegaConf.to_container(file.config)
    content.pop("defaults", None)
    for key, value in flatten(content, f"{package}." if package else "").items():
        if not str(value).startswith("${size."):  # that leaves the choice to `size`
            yield key
    groups = (str(getattr(entry, "group", "")).lstrip("/") for entry in file.defaults_list)
    yield from (group for group in groups if group in _GROUPS)

"""A study's YAML, and the runs that it and the command line describe together."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import field, fields
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BeforeValidator, ConfigDict, ValidationError
from pydantic.dataclasses import dataclass

from chessexp.config.overrides import MAX_JOBS, Override, from_grammar, parse_override, to_grammar
from chessexp.config.search import Search
from chessexp.config.section import Text, Whole, explain, flatten
from chessexp.errors import ChessexpError, one_line

ARM = "arm"
DEFAULT_SEEDS = (1, 2, 3)


Overrides = Annotated[dict[Text, Any], BeforeValidator(lambda lines: lines or {})]


@dataclass(config=ConfigDict(extra="forbid"))
class Sweep:
    """Every arm runs at every point of the grid, with every seed."""

    name: Text
    description: Text | Literal[""] = ""
    settings: Overrides = field(default_factory=dict)  # for every run
    grid: Overrides = field(default_factory=dict)  # key -> values
    arms: dict[Text, Overrides] = field(default_factory=dict)
    baseline: Any = None  # an arm's name, or key -> value; by default what is listed first
    seeds: list[Whole] = field(default_factory=list)
    primary: Text | None = None  # the measure by which the report names the best
    search: Search | None = None

    def baselines(self) -> dict[str, Any]:
        if isinstance(self.baseline, dict):
            return self.baseline
        return {} if self.baseline is None else {ARM: str(self.baseline)}


class Variant(NamedTuple):
    factors: dict[str, Any]  # what differs from the others, as key -> value
    lines: list[str]  # all its overrides, in Hydra's grammar

    @property
    def name(self) -> str:
        return _name(self.factors)

    @property
    def configuration(self) -> str:
        """The name that it shares with its other seeds."""
        return _name({key: value for key, value in self.factors.items() if key != "seed"})

    def with_settings(self, settings: Mapping[str, Any]) -> "Variant":
        return self._replace(lines=[*self.lines, *_lines(settings)])


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("chessexp.sweeps"))).glob("*.yaml"))}


def load_sweep(name: str) -> Sweep:
    """Open a path, or `sweeps/NAME.yaml` in the current folder or among the shipped studies."""
    stem = name.removesuffix(".yaml")
    places = [Path(name).expanduser(), Path("sweeps", f"{stem}.yaml"), shipped_sweeps().get(stem)]
    path = next((place for place in places if place is not None and place.is_file()), None)
    if path is None:
        raise ChessexpError(
            f"There is no study {name!r}. Give the path of a YAML file, or one of: "
            f"{', '.join(shipped_sweeps())}."
        )
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        content = OmegaConf.to_container(OmegaConf.create(text))
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise ChessexpError(f"{path} is not valid YAML: {one_line(error)}") from error
    known = [entry.name for entry in fields(Sweep)]
    if not isinstance(content, dict) or not content:
        found = "is a list" if content else "is empty"
        raise ChessexpError(f"{path} {found}. A study's keys are: {', '.join(known)}.")
    stated: dict[str, Any] = {str(k): value for k, value in content.items() if value is not None}
    try:
        sweep = Sweep(**{"name": path.stem, "seeds": list(DEFAULT_SEEDS), **stated})
    except ValidationError as error:
        raise ChessexpError(f"In {path}, {explain(error, '', stated, known)}") from None
    _check(sweep, path)
    return sweep


def _check(sweep: Sweep, path: Path) -> None:
    if not sweep.seeds:
        raise ChessexpError(f"In {path}, seeds must be a list, such as [1, 2, 3].")
    levels = {
        key: [from_grammar(v) for v in axis.values] for key, axis in _grid_axes(sweep).items()
    }
    for key, value in sweep.baselines().items():
        if value not in levels.get(key, []):
            raise ChessexpError(
                f"In {path}, the baseline {key}={value} is not among the runs. "
                "Name an arm, or give `key: value` lines from the grid."
            )


def expand(sweep: Sweep, typed: Sequence[str]) -> list[Variant]:
    """List the runs, seed by seed, so that a study cut short still compares like with like.

    An arm overrides `settings`, the grid overrides both, and the command line overrides all.
    """
    axes = _grid_axes(sweep)
    if sweep.seeds and "seed" not in {*axes, *sweep.settings}:
        axes["seed"] = Override("seed", [to_grammar("seed", seed) for seed in sweep.seeds])
    for argument in typed:
        override = parse_override(argument, multirun=True)
        axes[override.name] = override
    _check_axes(sweep, axes)

    swept = [name for name, axis in axes.items() if len(axis.values) > 1]
    swept.sort(key=lambda name: name == "seed")
    slowest_first = sorted(axes, key=lambda name: name != "seed")
    variants = []
    for values in itertools.product(*(axes[name].values or [""] for name in slowest_first)):
        chosen = dict(zip(slowest_first, values, strict=True))
        arm = sweep.arms[str(from_grammar(chosen[ARM]))] if sweep.arms else {}
        lines = [f"run.study={to_grammar('', sweep.name)}", *_lines(sweep.settings), *_lines(arm)]
        for name, axis in axes.items():
            if name != ARM:
                lines.append(f"{axis.key}={chosen[name]}" if axis.values else axis.key)
        factors = {name: from_grammar(chosen[name]) for name in swept}
        variants.append(Variant(factors, lines))
    return variants


def _grid_axes(sweep: Sweep) -> dict[str, Override]:
    axes = [Override(ARM, [to_grammar("", name) for name in sweep.arms])] if sweep.arms else []
    for key, values in _dotted(sweep.grid).items():
        if isinstance(values, list) and values:
            axes.append(Override(key, [to_grammar(key, value) for value in values]))
        elif isinstance(values, str):  # Hydra's own spelling: a,b or range(1,4)
            axes.append(parse_override(f"{key}={values}", multirun=True))
        else:
            raise ChessexpError(f"{key} in the grid needs a list of values, such as [1, 2].")
    return {axis.name: axis for axis in axes}


def _check_axes(sweep: Sweep, axes: Mapping[str, Override]) -> None:
    jobs = 1
    for name, axis in axes.items():
        jobs *= len(axis.values) or 1
        if len(set(axis.values)) < len(axis.values):
            raise ChessexpError(f"{name} lists a value twice. List each once.")
        if len(axis.values) > 1 and name.startswith(("hydra.", "hydra/", "run.")):
            raise ChessexpError(f"{name} cannot be swept. Give it one value.")
    for name in axes.keys() & (sweep.search.space if sweep.search else ()):
        raise ChessexpError(f"{name} is searched, so it cannot be set too. Leave one of them out.")
    if jobs > MAX_JOBS:
        raise ChessexpError(f"That makes {jobs:,} jobs, over the limit of {MAX_JOBS}. Split it.")
    for value in axes[ARM].values if ARM in axes else []:
        if str(from_grammar(value)) not in sweep.arms:
            raise ChessexpError(
                f"There is no arm {value}. Arms: {', '.join(sweep.arms) or 'none'}."
            )


def _dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Accept `budget: {positions: 1}` for `budget.positions: 1`; a dotted key keeps its mapping."""
    dotted = {}
    for key, value in settings.items():
        dotted.update({str(key): value} if "." in str(key) else flatten({key: value}))
    return dotted


def _lines(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}={to_grammar(key, value)}" for key, value in _dotted(settings).items()]


def _name(factors: Mapping[str, Any]) -> str:
    """Name a run by its factors, with keys as short as stay distinct.

    >>> _name({"arm": "decoder", "optim.lr": 0.01, "data/filter": "none", "seed": 2})
    'decoder lr=0.01 filter=none seed=2'
    """
    short = [key.replace("/", ".").rpartition(".")[2] for key in factors]
    return " ".join(
        str(value) if key == ARM else f"{last if short.count(last) == 1 else key}={value}"
        for last, (key, value) in zip(short, factors.items(), strict=True)
    )

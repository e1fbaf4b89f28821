"""A study's YAML, and the runs that it and the command line describe together."""

import itertools
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import field, fields
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BeforeValidator, ConfigDict, ValidationError
from pydantic.dataclasses import dataclass

from chessexp.config.overrides import (
    MAX_JOBS,
    Override,
    from_grammar,
    key_of,
    parse_override,
    to_grammar,
    unquote_numbers,
)
from chessexp.config.search import Search
from chessexp.config.section import Text, Whole, explain, flatten
from chessexp.errors import ChessexpError, one_line
from chessexp.notation.text import decode

ARM = "arm"
DEFAULT_SEEDS = (1, 2, 3)

Point = dict[str, str]  # a run's place in its study: factor -> the override that sets its level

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
    references: dict[Text, Text] = field(default_factory=dict)  # name -> PLAYER to compare with

    def baselines(self) -> dict[str, Any]:
        if isinstance(self.baseline, dict):
            levels = self.baseline.items()
            return {k: str(v) if k == ARM else unquote_numbers(str(k), v) for k, v in levels}
        return {} if self.baseline is None else {ARM: str(self.baseline)}


class Variant(NamedTuple):
    point: Point
    lines: list[str]  # all its overrides, in Hydra's grammar

    @property
    def factors(self) -> dict[str, Any]:
        return {key: from_grammar(line.partition("=")[2]) for key, line in self.point.items()}

    @property
    def configuration(self) -> str:
        """The name that it shares with its other seeds."""
        return _name({key: value for key, value in self.factors.items() if key != "seed"})

    def with_settings(self, settings: Mapping[str, Any]) -> "Variant":
        return self._replace(lines=[*self.lines, *_lines(settings)])

    def as_trial(self, settings: Mapping[str, Any], seed: int) -> "Variant":
        lines = _lines({**settings, "seed": seed})
        return Variant(self.point | point_of(lines), [*self.lines, *lines])


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("chessexp.sweeps"))).glob("*.yaml"))}


def load_sweep(name: str) -> Sweep:
    """Open a path, or `sweeps/NAME.yaml` in the current folder or among the shipped studies."""
    stem = name.removesuffix(".yaml")
    places = [Path(name).expanduser(), Path("sweeps", f"{stem}.yaml"), shipped_sweeps().get(stem)]
    path = next((place for place in places if place is not None and place.is_file()), None)
    if path is None:
        raise ChessexpError(
            f"There is no study {name!r}. Give a YAML file, a study's folder, or one of: "
            f"{', '.join(shipped_sweeps())}."
        )
    try:
        text = decode(path.read_bytes())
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


def point_of(lines: Sequence[str]) -> Point:
    return {key_of(line): line for line in lines}


class Command:
    """What a command line asks of a study, whose earlier commands launched the points `earlier`.

    An override of a factor chooses levels. Any other is `shared`: it holds for all of the study.
    """

    def __init__(self, sweep: Sweep, typed: Sequence[str], earlier: Sequence[Point] = ()) -> None:
        self.sweep, self.grid = sweep, _grid_axes(sweep)
        given = {own.name: own for own in (parse_override(t, multirun=True) for t in typed)}
        known = [ARM, *self.grid, *(key for point in earlier for key in point)]
        self.axes = {
            key: own
            for key, own in given.items()
            if len(own.values) > 1 or (own.values and key in (*known, "seed"))
        }
        self.shared = [own.lines()[0] for key, own in given.items() if key not in self.axes]
        self._factors = sorted(dict.fromkeys([*known, *self.axes, "seed"]), key="seed".__eq__)
        if sweep.seeds and "seed" not in {*self.grid, *sweep.settings}:
            self.grid["seed"] = Override("seed", [to_grammar("seed", s) for s in sweep.seeds])
        _check_axes(sweep, self.grid | given)

    def variants(self, points: Sequence[Point] = ()) -> list[Variant]:
        """Return the runs asked for: the file's, or `points`, with the levels that were typed."""
        base, axes = (points, self.axes) if points else ([{}], self.grid | self.axes)
        rest = {str(own): own for own in (_without(point, axes) for point in base)}
        return self._cross(list(rest.values()), axes)

    def configurations(self, seed_of: Point) -> list[Variant]:
        """Return one run for each of the file's configurations, whichever were asked for."""
        seed = {"seed": seed_of["seed"]} if "seed" in seed_of else {}
        return self._cross([seed], _without(self.axes | self.grid, ["seed"]))

    def variant(self, point: Point) -> Variant:
        """An arm overrides `settings`, the grid overrides both, and the command line all."""
        placed = Variant({key: point[key] for key in self._factors if key in point}, [])
        arm = self.sweep.arms.get(str(placed.factors.get(ARM)), {})
        named = f"run.study={to_grammar('', self.sweep.name)}"
        levels = _without(placed.point, [ARM]).values()
        lines = [named, *_lines(self.sweep.settings), *_lines(arm), *levels, *self.shared]
        return placed._replace(lines=lines)

    def _cross(self, points: Sequence[Point], axes: Mapping[str, Override]) -> list[Variant]:
        if (jobs := len(points) * math.prod(len(a.values) for a in axes.values())) > MAX_JOBS:
            raise ChessexpError(
                f"That makes {jobs:,} jobs, over the limit of {MAX_JOBS}. Split it."
            )
        levels = list(itertools.product(*(axis.lines() for axis in axes.values())))
        variants = [self.variant(point | point_of(own)) for point in points for own in levels]
        # Seed by seed, so that a study cut short still compares like with like.
        seeds = [variant.point.get("seed") for variant in variants]
        return sorted(variants, key=lambda variant: seeds.index(variant.point.get("seed")))


def expand(sweep: Sweep, typed: Sequence[str]) -> list[Variant]:
    """List the runs that a study's first command asks for."""
    return Command(sweep, typed).variants()


def _without(mapping: Mapping[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _grid_axes(sweep: Sweep) -> dict[str, Override]:
    axes = [Override(ARM, [to_grammar("", name) for name in sweep.arms])] if sweep.arms else []
    for key, values in _dotted(sweep.grid).items():
        if isinstance(values, list) and values:
            axes.append(Override(key, [to_grammar(key, v) for v in unquote_numbers(key, values)]))
        elif isinstance(values, str):  # Hydra's own spelling: a,b or range(1,4)
            axes.append(parse_override(f"{key}={values}", multirun=True))
        else:
            raise ChessexpError(f"{key} in the grid needs a list of values, such as [1, 2].")
    return {axis.name: axis for axis in axes}


def _check_axes(sweep: Sweep, axes: Mapping[str, Override]) -> None:
    for name, axis in axes.items():
        if len(set(axis.values)) < len(axis.values):
            raise ChessexpError(f"{name} lists a value twice. List each once.")
        if len(axis.values) > 1 and name.startswith(("hydra.", "hydra/", "run.")):
            raise ChessexpError(f"{name} cannot be swept. Give it one value.")
    for name in axes.keys() & (sweep.search.space if sweep.search else ()):
        raise ChessexpError(f"{name} is searched, so it cannot be set too. Leave one of them out.")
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
    stated = _dotted(settings).items()
    return [f"{key}={to_grammar(key, unquote_numbers(key, value))}" for key, value in stated]


def _name(factors: Mapping[str, Any]) -> str:
    """Name a run by its factors, with keys as short as stay distinct.

    >>> _name({"arm": "decoder", "optim.lr": 0.01, "data/filter": "none"})
    'decoder lr=0.01 filter=none'
    """
    short = [key.replace("/", ".").rpartition(".")[2] for key in factors]
    return " ".join(
        str(value) if key == ARM else f"{last if short.count(last) == 1 else key}={value}"
        for last, (key, value) in zip(short, factors.items(), strict=True)
    )

"""The measures by name, and running one.

Each module of this folder is a built-in measure: `move_matching.py` holds `MoveMatchingMeasure`.
Nothing else lists them.
"""

import os
import pkgutil
import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

from chessexp.config.judging import STAGES
from chessexp.errors import ChessexpError
from chessexp.evaluation.function_measure import function_measure
from chessexp.evaluation.measuring import Context, GamesMeasure, Measure, MeasureSettings, Result
from chessexp.evaluation.metrics import ON_REQUEST, VALIDATION_METRICS, Metric, by_name, estimate
from chessexp.evaluation.pgn_export import games_saver
from chessexp.outputs import Outputs, Place
from chessexp.players.base import Player
from chessexp.players.loading import load_player
from chessexp.players.settings import PlaySettings
from chessexp.plugins import Plugin, Registry

# A callback logs MEASURE/FIGURE or measure/MEASURE/METRIC, the latter also by COLUMN=LABEL.
_LOGGED = re.compile(r"(?:measure/)?([^/]+)/(.+?)(?:/[^/]+=.*)?")


def registry() -> Registry:
    found = [module.name for module in pkgutil.iter_modules(__path__)]
    names = [name for name in STAGES if name in found] + sorted(set(found).difference(STAGES))
    targets = (f"{__name__}.{name}:{name.title().replace('_', '')}Measure" for name in names)
    return Registry("measure", dict(zip(names, targets, strict=True)))


def find_measure(name: str) -> tuple[Plugin, type[Measure]]:
    """Return what is registered under the name, and its class. A function is given one."""
    plugin = registry().find(name)
    if name.lower() == "settings" or not re.fullmatch(r"\w[\w.-]*", name):
        raise ChessexpError(
            f"{plugin} cannot be stored as judged/{name}.json. Rename it, with letters, digits "
            "and underscores."
        )
    loaded = plugin.load()
    is_class = isinstance(loaded, type) and issubclass(loaded, Measure)
    return plugin, loaded if is_class else function_measure(plugin)


def load_measure(name: str, settings: Mapping[str, Any], context: Context) -> Measure:
    plugin, kind = find_measure(name)
    with context.naming_keys([*kind.Settings.model_fields, *settings]):
        return kind(plugin, kind.Settings(**settings), context)


def known_metrics() -> dict[str, Metric]:
    """Return the metrics of the built-in measures and of validation, in the report's order."""
    return _built_in_metrics(tuple(__path__)) | VALIDATION_METRICS


@cache
def _built_in_metrics(folders: tuple[str, ...]) -> dict[str, Metric]:
    own = registry()
    metrics = [
        replace(metric, stage=name)
        for name in own.built_in
        for metric in own.own(name).load().metrics
    ]
    return by_name(*sorted(metrics, key=lambda metric: not metric.main))


def find_metric(name: str) -> Metric | None:
    """Return the metric that is reported or logged under the name.

    >>> [find_metric(name).direction for name in ("match/losses", "measure/match/match_score_low")]
    ['lower is better', 'higher is better']
    """
    if metric := (VALIDATION_METRICS | ON_REQUEST).get(name) or known_metrics().get(name):
        return metric
    logged = _LOGGED.fullmatch(name)
    if not logged or logged[1] not in registry().names():
        return None
    return find_measure(logged[1])[1].metric(logged[2]) or _end_of_interval(name)


def _end_of_interval(name: str) -> Metric | None:
    return find_metric(name.rpartition("_")[0]) if name.endswith(("_low", "_high")) else None


def run_measure(measure: Measure, player: Player) -> Result:
    """Run it, and add each metric `x` to its summary, with `x_low` and `x_high`."""
    plugin = measure.plugin
    with nullcontext() if plugin.is_built_in else plugin.blamed():
        measure.meet(player)
        result = measure.run(player)
        figures: dict[str, Any] = {}
        if isinstance(measure, GamesMeasure):
            figures["skipped"] = dict(measure.skipped)
        for name in by_name(*measure.metrics) | result.tallies:
            games, metric = result.tallies.get(name, {}), _own_metric(measure, name)
            figures |= estimate(games, metric).fields(name)
        return replace(result, summary={"player": player.describe()} | result.summary | figures)


def _own_metric(measure: Measure, name: str) -> Metric:
    plugin, known = measure.plugin, known_metrics().get(name)
    if name.startswith("val/"):
        raise metric_clash(plugin, name, "training")
    if known and known.stage != plugin.name:
        raise metric_clash(plugin, name, f"the measure {known.stage!r}")
    if (metric := measure.metric(name)) is None:
        raise ChessexpError(f"{plugin} tallies {name!r}, which is not in its `metrics`. Add it.")
    return metric


def metric_clash(plugin: Plugin, metric: str, owner: str, remedy: str = "") -> ChessexpError:
    return ChessexpError(
        f"{plugin} gives the metric {metric!r}, which belongs to {owner}. Rename it{remedy}."
    )


def measure(
    name: str,
    player: Place | Player,
    /,
    *,
    pgn: Place | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Return what `chessexp measure NAME PLAYER --json` prints.

    `settings` are the measure's and the player's, named as the command's flags are.
    """
    kind = find_measure(name)[1]
    players_keys = PlaySettings.__dataclass_fields__.keys() - kind.Settings.model_fields.keys()
    given = {key: settings.pop(key) for key in players_keys & settings.keys()}
    own, play = kind.Settings(**settings), PlaySettings().but(**given)
    if given and isinstance(player, Player):
        player = player.with_settings(**given)
    return measure_with(name, player, own, play, pgn, overwrite)


def measure_with(
    name: str,
    player: Place | Player,
    settings: MeasureSettings,
    play: PlaySettings,
    pgn: Place | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """As `measure`, with typed settings. `play` is for a player's name, and for an opponent."""
    plugin, kind = find_measure(name)
    settings.refuse_unused()
    if pgn is not None and not kind.plays_games:
        raise ChessexpError(f"The measure {name} plays no games. Leave out --pgn.")
    outputs = Outputs(name, input_files(player, *settings.to_dict().values()), overwrite)
    context = Context(play, save_games=games_saver(outputs, pgn))
    with nullcontext(player) if isinstance(player, Player) else load_player(player, play) as loaded:
        return run_measure(kind(plugin, settings, context), loaded).summary


def input_files(*values: object) -> list[str]:
    """Return the files that settings or PLAYERs may name. A run folder stands for its model."""
    texts = [os.fspath(value) for value in values if isinstance(value, str | os.PathLike)]
    places = [*texts, *(text.rpartition("@")[0] for text in texts if "@" in text)]
    models = {place: os.path.join(place, "model.safetensors") for place in places}
    return [model if os.path.isfile(model) else place for place, model in models.items()]

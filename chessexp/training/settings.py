"""Checks on the settings of a run that need neither torch nor the data."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from chessexp.config.compose import Config
from chessexp.errors import ChessexpError


class Rule(NamedTuple):
    allows: Callable[[Any], bool]
    description: str

    def or_null(self) -> "Rule":
        return Rule(lambda value: value is None or self.allows(value), self.description)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _one_of(*choices: Any) -> Rule:
    return Rule(lambda value: value in choices, "one of " + ", ".join(map(str, choices)))


COUNT = Rule(lambda value: type(value) is int and value >= 1, "a whole number from 1 up")
POSITIVE = Rule(lambda value: _is_number(value) and value > 0, "a number above 0")
SWITCH = Rule(lambda value: isinstance(value, bool), "true or false")
TEXT = Rule(lambda value: isinstance(value, str) and value != "", "a name")
SECTION = Rule(lambda value: isinstance(value, dict), "a group of settings")
ANYTHING = Rule(lambda value: True, "")

RULES: dict[str, dict[str, Rule]] = {
    "": {
        "seed": Rule(lambda v: type(v) is int and 0 <= v < 2**32, "from 0 to 4294967295"),
        "init_from": TEXT.or_null(),
        "store_half": SWITCH,
        **dict.fromkeys(("budget", "checkpoint", "trainer", "logger", "run"), SECTION),
        **dict.fromkeys(("data", "size", "model", "optim"), SECTION),
        **dict.fromkeys(("callbacks", "judge"), SECTION.or_null()),
    },
    "budget": {"epochs": POSITIVE.or_null(), "positions": POSITIVE.or_null()},
    "checkpoint": {"every_steps": COUNT, "keep": COUNT},
    "trainer": {
        "max_steps": COUNT.or_null(),
        "accelerator": _one_of("auto", "cpu", "gpu", "cuda", "mps"),
        "devices": COUNT,
        "num_nodes": COUNT,
        "strategy": _one_of("auto", "ddp", "ddp_find_unused_parameters_true"),
        "threads": COUNT.or_null(),
        "precision": _one_of("auto", "32-true", 32, "bf16-mixed"),
        "compile": SWITCH,
        "log_every_n_steps": COUNT,
        "val_check_interval": COUNT.or_null(),
        "enable_progress_bar": SWITCH,
    },
    "logger": {
        "mode": _one_of("auto", "online", "offline", "disabled"),
        "project": Rule(
            lambda v: TEXT.allows(v) and len(v) <= 128 and not set(v) & set("/\\#?%:"),
            "a name of at most 128 characters, without / \\ # ? % or :",
        ),
        "entity": TEXT.or_null(),
        "tags": Rule(
            lambda v: isinstance(v, list) and all(0 < len(str(tag)) <= 64 for tag in v),
            "a list of tags of at most 64 characters",
        ),
        "log_model": SWITCH,
    },
    "run": {
        "study": TEXT,
        "name": TEXT.or_null(),
        "configuration": TEXT.or_null(),
        "dir": TEXT.or_null(),
        "stated": ANYTHING,
        "factors": SECTION,
    },
}


def check_settings(config: Config) -> None:
    """Refuse a wrong value, and a key that nothing reads: Hydra lets one through from YAML."""
    for section, rules in RULES.items():
        settings, prefix = (config[section], f"{section}.") if section else (config, "")
        for key in settings.keys() - rules.keys():
            raise ChessexpError(f"{prefix}{key} is not a setting. Use one of: {', '.join(rules)}.")
        for key, rule in rules.items():
            if not rule.allows(value := settings.get(key)):
                raise ChessexpError(f"{prefix}{key} must be {rule.description}, not {value!r}.")
    length(config)
    batch_size, ranks = config["data"]["batch_size"], world_size(config)
    if not COUNT.allows(batch_size) or batch_size % ranks:
        raise ChessexpError(
            f"data.batch_size={batch_size} must be a positive multiple of the number of "
            f"processes that share it (trainer.devices times trainer.num_nodes, here {ranks})."
        )


def world_size(config: Config) -> int:
    return int(config["trainer"]["devices"] * config["trainer"]["num_nodes"])


def length(config: Config) -> tuple[str, float]:
    """Return the one setting that decides how long the run is, and its value."""
    for section, key in (("trainer", "max_steps"), ("budget", "positions"), ("budget", "epochs")):
        if config[section][key] is not None:
            return f"{section}.{key}", config[section][key]
    raise ChessexpError("The run has no length. Set budget.epochs or budget.positions.")


def total_steps(config: Config, steps_per_epoch: int) -> int:
    key, amount = length(config)
    if key == "budget.positions":
        amount /= config["data"]["batch_size"]
    elif key == "budget.epochs":
        amount *= steps_per_epoch
    return max(1, math.ceil(round(amount, 6)))

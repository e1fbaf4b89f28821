import random

import pytest
from omegaconf import OmegaConf

from chessexp.config.compose import compose_config, load_config, resolve
from chessexp.config.overrides import from_grammar, parse_override
from chessexp.errors import ChessexpError

AWKWARD = [
    *("Müller.pgn", "games (1).pgn", "Carlsen, M.pgn", "a,b.pgn", "year=2024/", "2024_01"),
    *("007", "1e3", "true", "it's.pgn", "[2024] games.pgn", "[ab]*.pgn", "a\\b\\", "x${y.pgn"),
    *("https://example.invalid/a b.pgn?x=1&y=%20#z", "-", "#1;{x}:é", " padded "),
]


def values(typed, **options):
    return [from_grammar(value) for value in parse_override(typed, **options).values]


@pytest.mark.slow
def test_paths_arrive_as_typed():
    for text in AWKWARD:
        typed = [f"{key}={text}" for key in ("data.source", "data.dir", "hydra.run.dir")]
        config = resolve(compose_config(typed))
        assert [config["data"]["source"], config["data"]["dir"], config["run"]["dir"]] == [text] * 3


def test_random_file_names_arrive_as_typed():
    rng = random.Random(0)
    for _ in range(300):
        text = "x" + "".join(rng.choices("ab1_ ,.=()[]{:'\"\\$#*?~+@ü棋", k=rng.randint(0, 10)))
        (value,) = values(f"data.source={text}")
        assert OmegaConf.create({"value": value}).value == text


def test_home_is_expanded(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    assert values("data.source=~/x") == ["/home/someone/x"]
    assert values("data.dir=[~/a, ~/b]") == [["/home/someone/a", "/home/someone/b"]]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("data.dir=[2024_01,games (1)]", ["2024_01", "games (1)"]),
        ("data.source=['Carlsen, M.pgn', b.pgn]", ["Carlsen, M.pgn", "b.pgn"]),
        ("data.source='a b.pgn'", "a b.pgn"),
        ("data.source=null", None),
        ("data.filter.player=Carlsen, Magnus", "Carlsen, Magnus"),
        ("data.filter.player=[Carlsen, M,Tal, M]", ["Carlsen, M", "Tal, M"]),
        ("judge.opponent=uci:engine --depth=2", "uci:engine --depth=2"),
        ("budget.positions=2_000_000", 2_000_000),
    ],
)
def test_lists_quotes_and_numbers_keep_their_meaning(typed, expected):
    assert values(typed) == [expected]


def test_a_comma_sweeps_only_with_multirun_and_only_outside_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a,b.pgn").touch()
    assert values("data.month=2024-01,2024-02", multirun=True) == ["2024-01", "2024-02"]
    assert values("data.source=Tal, M.pgn,c.pgn", multirun=True) == ["Tal, M.pgn", "c.pgn"]
    assert values("data.source=a,b.pgn", multirun=True) == ["a,b.pgn"]
    assert values("data.dir=[a,b],[c]", multirun=True) == [["a", "b"], ["c"]]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("trainer.max_step=5", "Did you mean trainer.max_steps"),
        ("lr=0.1", "Did you mean optim.lr"),
        ("model=decodr", "Choose one of decoder, encoder"),
        ("data/filter=winners", "winner_only"),
        ("seed=1,2", "Add -m"),
        ("games.pgn", "KEY=VALUE"),
        ("data=lichess", "data.month"),
        ("seed=${nothing}", "seed has no value"),
        ("seed=-1", "seed must be"),
        ("trainer.max_steps=0", "trainer.max_steps must be"),
        ("trainer.devices=3", "multiple of the number of processes"),
        ("budget.epochs=nan", "budget.epochs must be"),
        ("budget.epochs=null", "no length"),
        ("trainer.compile=yes", "true or false"),
        ("+trainer.accumulate=2", "trainer.accumulate is not a setting"),
        ("logger.tags=[" + "x" * 65 + "]", "64 characters"),
    ],
)
@pytest.mark.slow
def test_a_mistake_is_named(typed, message):
    with pytest.raises(ChessexpError, match=message):
        load_config([typed])


@pytest.fixture
def own_configs(tmp_path):
    folder = tmp_path / "my configs (1)"
    (folder / "experiment").mkdir(parents=True)
    for name, text in {
        "long": "defaults:\n  - override /model: squares\nbudget: {positions: 1000}\n"
        "optim: {lr: 0.5}",
        "typo": "trainer: {max_step: 5}",
        "broken": "trainer: [",
    }.items():
        (folder / "experiment" / f"{name}.yaml").write_text(f"# @package _global_\n{text}")
    return folder


def test_an_experiment_is_applied_last_but_before_the_command_line(own_configs):
    config = compose_config(["experiment=long", "optim=muon"], config_dir=own_configs)
    assert (config.model.name, config.optim.name, config.optim.lr) == ("squares", "muon", 0.5)


@pytest.mark.parametrize(("name", "message"), [("typo", "max_step is not"), ("broken", "line 2")])
def test_a_mistake_in_an_experiment_is_named(own_configs, name, message):
    with pytest.raises(ChessexpError, match=message):
        load_config([f"experiment={name}"], config_dir=own_configs)


@pytest.mark.parametrize(
    ("typed", "steps"),
    [
        ([], 10),
        (["budget.positions=1001"], 11),
        (["budget.epochs=2.5"], 175),
        (["budget.epochs=2", "trainer.max_steps=7"], 7),
    ],
)
def test_the_budget_stated_last_decides_the_length(own_configs, typed, steps):
    typed = ["experiment=long", "data.batch_size=100", *typed]
    assert load_config(typed, config_dir=own_configs).total_steps(70) == steps

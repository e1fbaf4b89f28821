import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from chessexp.config.compose import Composer, compose_config, job_settings, resolve
from chessexp.config.run_config import RunConfig
from chessexp.errors import ChessexpError
from chessexp.studies.sweeping.sweep_file import expand, load_sweep, shipped_sweeps
from tests.support import ROOT, code_blocks

ARMS = """\
settings:
  budget.positions: 1000
  optim.lr: 1e-3
arms:
  plain:
  wide decoder: {model: decoder, size.width: 128, optim.lr: 2e-3}
  repeated: {budget.epochs: 4}
baseline: plain
grid:
  data.filter.winner_only: [false, true]
seeds: [1, 2]
"""


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
        return load_sweep(str(tmp_path / "mine.yaml"))

    return write


def configs(variants):
    with Composer("train") as composer:
        return {v.configuration: resolve(job_settings(composer.compose(v.lines))) for v in variants}


@pytest.mark.parametrize("name", shipped_sweeps())
@pytest.mark.slow
def test_a_shipped_study_is_valid_and_has_three_seeds(name):
    sweep = load_sweep(name)
    assert len(expand(sweep, [])) == 3 * len(expand(sweep, ["seed=1"])) > 3
    for config in configs(expand(sweep, ["seed=1"])).values():
        RunConfig.of(config)


@pytest.mark.slow
def test_arms_cross_the_grid_seed_by_seed(written):
    variants = expand(written(ARMS), [])
    assert [variant.factors["seed"] for variant in variants] == [1] * 6 + [2] * 6
    runs = configs(variants[:6])
    plain, wide = (
        runs["plain winner_only=False"],
        runs["wide decoder winner_only=True"],
    )
    assert (plain["optim"]["lr"], plain["data"]["filter"]["winner_only"]) == (0.001, False)
    assert (wide["optim"]["lr"], wide["model"]["name"], wide["model"]["width"]) == (
        0.002,
        "decoder",
        128,
    )
    assert RunConfig.of(wide).length() == {"budget.positions": 1000}
    assert RunConfig.of(runs["repeated winner_only=True"]).length() == {"budget.epochs": 4}
    assert variants[0].configuration == variants[6].configuration == "plain winner_only=False"


def test_the_command_line_narrows_widens_and_overrides(written):
    typed = ["arm=wide decoder", "data.filter.winner_only=true", "seed=7", "optim.lr=0.1,0.2"]
    runs = configs(expand(written(ARMS), typed))
    assert {name: config["optim"]["lr"] for name, config in runs.items()} == {
        "wide decoder winner_only=True lr=0.1": 0.1,
        "wide decoder winner_only=True lr=0.2": 0.2,
    }
    assert {(config["seed"], config["model"]["width"]) for config in runs.values()} == {(7, 128)}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (ARMS.replace("\n", "\r\n"), "utf-8-sig"),
        ("# Müller's study\n" + ARMS, "cp1252"),
        (ARMS, "utf-16"),
        (ARMS.replace("budget.positions: 1000", "budget:\n    positions: 1000"), "utf-8"),
        (ARMS.replace("[false, true]", "false,true"), "utf-8"),
        (ARMS.replace("1e-3", "'1e-3'").replace("1000", '"1000"'), "utf-8"),
    ],
)
@pytest.mark.slow
def test_other_spellings_of_a_file_give_the_same_runs(written, text, encoding):
    spelled = configs(expand(written(text, encoding), ["seed=1", "arm=plain"]))
    assert spelled == configs(expand(written(ARMS), ["seed=1", "arm=plain"]))


@pytest.mark.parametrize(
    ("text", "typed", "message"),
    [
        ("", [], "is empty"),
        ("grid: [", [], "not valid YAML"),
        ("- a\n- b", [], "A study's keys are"),
        ("gird: {}", [], "gird is not a setting. Did you mean grid"),
        ("grid: {}\ngrid: {}", [], "duplicate key"),
        ("grid: [model]", [], "grid must be a group"),
        ("grid: {optim.lr: []}", [], "needs a list"),
        ("grid: {optim.lr: [0.1, 0.1]}", [], "twice"),
        ("seeds: 3", [], "seeds must be a list"),
        ("arms: {a: 1}", [], "arms.a must be"),
        (ARMS.replace("baseline: plain", "baseline: plane"), [], "not among the runs"),
        (ARMS, ["arm=plane"], "no arm plane"),
        (ARMS, ["hydra.sweep.dir=a,b"], "cannot be swept"),
        (ARMS, ["seed=range(200)"], "limit of 1000"),
        (ARMS, ["seed=range(10000000000)"], "limit of 1000"),
        (ARMS, ["optim.lr=interval(0,1)"], "not a list of values"),
    ],
)
def test_a_mistake_is_named(written, text, typed, message):
    with pytest.raises(ChessexpError, match=message):
        expand(written(text), typed)


def test_quoted_numbers_are_numbers_but_names_and_paths_stay_text(written):
    sweep = written(
        "arms: {'1': {data.dir: '2024', model.dropout: '0.1'}}\n"
        "grid: {size.width: ['16', '32']}\nbaseline: {arm: '1', size.width: '32'}\n"
        "search: {space: {size.heads: ['2', '4']}}"
    )
    variants = expand(sweep, [])
    assert variants[1].factors == {"arm": "1", "size.width": 32, "seed": 1}
    assert sweep.baselines() == {"arm": "1", "size.width": 32}
    assert sweep.search.space == {"size.heads": [2, 4]}
    config = configs(variants[:1])["1 width=16"]
    assert (config["model"]["width"], config["model"]["dropout"]) == (16, 0.1)
    assert config["data"]["dir"] == "2024"


def test_an_unknown_study_lists_the_known_ones():
    with pytest.raises(ChessexpError, match="architecture_by_filter"):
        load_sweep("nothing")


def test_the_wandb_agents_command_composes():
    search = yaml.safe_load((ROOT / "sweeps" / "wandb" / "bayes.yaml").read_text())
    trial = {
        key: {"value": space["values"][0] if "values" in space else space["min"] / 100}
        for key, space in search["parameters"].items()
    }
    program, command, *fixed, placeholder = search["command"]
    assert (program, command, placeholder) == ("chessexp", "train", "${args_no_hyphens}")
    typed = create_sweep_command_args({"args": trial})["args_no_hyphens"]
    config = resolve(compose_config([*fixed, *typed]))
    RunConfig.of(config)
    assert (config["optim"]["lr"], config["data"]["batch_size"]) == (5e-6, 128)


@pytest.mark.slow
def test_the_manuals_study_composes(written):
    text, searching, _ = code_blocks(ROOT / "docs/studies.md", "yaml")
    assert list(written(searching).search.space) == ["optim.lr", "size.heads"]
    runs = configs(expand(written(text), ["seed=1"]))
    assert len(runs) == 6
    assert runs["conditional head filter=winner_only"]["model"]["head"] == "conditional"

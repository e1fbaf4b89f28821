"""What commit 26acbd4 stored still opens, and is reused, resumed and reported as it was."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from chessexp.cli.main import main
from chessexp.config.compose import load_config
from chessexp.errors import ChessexpError
from chessexp.training.launch import train
from tests.support import ROOT
from tests.training.package_support import Package
from tests.training.reference_runs import SETS

pytestmark = pytest.mark.usefixtures("as_released")

GOLDEN = SETS.parent / "release-2"
ANSWERS = json.loads((GOLDEN / "answers.json").read_text())
COMMON = [
    "optim=adamw",
    *("size.width=8", "size.layers=1", "size.heads=2", "data.batch_size=16", "logger=csv"),
    *("trainer.accelerator=cpu", "trainer.precision=32-true", "trainer.max_steps=6"),
    *("data.max_validation_positions=60", f"data.dir={SETS / 'first'}"),
]
SQUARES = [
    *("model=squares", "model.clock=true", "model.think_weight=0.5", "calibrate_forecast=true"),
    *("data.filter.min_material=-3", f"data.dir=[{SETS / 'first'},{SETS / 'second'}]"),
    "data.mix=[1,1]",
]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(GOLDEN, tmp_path / "lab"))


@pytest.fixture
def answer(capsys):
    def printed(*arguments):
        capsys.readouterr()
        main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return printed


def run(*more, **options):
    return train(load_config([*COMMON, *more], **options))


def stored(model):
    [folder] = (GOLDEN / "outputs/train").glob(f"{model}-*")
    return Path("outputs/train", folder.name).resolve()


def contents(folder, pattern):
    return {path: path.read_bytes() for path in Path(folder).glob(pattern)}


def record_digests(folder, digests):
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(record | {"code": record["code"] | digests}))


def top_moves(reply):
    return {each["move"]: each["probability"] for each in reply["candidates"][:3]}


def test_a_finished_run_is_reused():
    before = contents(stored("squares"), "[!.]*")
    assert run(*SQUARES)["folder"] == str(stored("squares"))
    assert contents(stored("squares"), "[!.]*") == before


def test_an_interrupted_run_resumes_to_the_same_loss():
    summary = run("model=encoder", "optim=muon")
    assert (summary["folder"], summary["resumed_from_step"]) == (str(stored("encoder")), 3)
    assert summary["code_changed"] == []
    expected = ANSWERS["uninterrupted val/loss"]
    assert summary["metrics"]["val/loss"] == pytest.approx(expected, rel=1e-4)
    assert run("model=encoder", "optim=muon") == summary


@pytest.mark.parametrize("digest", ["0123456789abcdef", "mixed"])
def test_a_run_of_an_edited_checkout_is_not_taken_for_released(digest):
    record_digests(stored("squares"), {"chessexp.notation.tokens": digest})
    with pytest.raises(ChessexpError, match=r"tokens(\.py)? changed"):
        run(*SQUARES, f"hydra.run.dir={stored('squares')}")


@pytest.mark.slow
def test_a_run_of_a_users_package_is_reused_until_the_package_is_edited(tmp_path, monkeypatch):
    package = Package(tmp_path, monkeypatch)
    shutil.copy("mine.py.txt", package.file)
    record_digests(stored("mine"), {"yaml.nodes": "0123456789abcdef"})  # it counted some libraries

    def reused():
        return run("model=mine", config_dir=package.conf)["folder"] == str(stored("mine"))

    assert reused()
    package.edit("len(list(game.mainline_moves()))", "game.end().ply()")  # the measure
    assert reused()
    package.edit("1.0 * move", "2.0 * move")
    assert not reused()
    package.edit("2.0 * move", "1.0 * move")
    package.edit("0.1", "0.2", package.helper)
    assert not reused()


@pytest.mark.slow
def test_a_judged_study_is_reused_and_reported(answer):
    results = [contents("outputs/second", each) for each in ("*/model.*", "*/judged/m*.json")]
    main(["sweep", "second.yaml", f"data.dir={SETS / 'first'}"])
    assert [contents("outputs/second", each) for each in ("*/model.*", "*/judged/m*")] == results
    found = {run["folder"]: run["metrics"] for run in answer("report", "outputs/second")["runs"]}
    assert found.keys() == ANSWERS["report"].keys()
    for folder, metrics in ANSWERS["report"].items():
        assert {name: found[folder][name] for name in metrics} == pytest.approx(metrics)


@pytest.mark.parametrize("player", ["personal", "export/model.safetensors", "export/model.onnx"])
def test_a_personal_model_and_its_export_give_the_same_probabilities(player, answer):
    graph = Path("export/model.onnx")
    graph.write_bytes(gzip.decompress(graph.with_suffix(".onnx.gz").read_bytes()))
    for moves, expected in ANSWERS["personal"].items():  # in its opening book, and out of it
        found = top_moves(answer("move", player, "--moves", moves))
        assert found == pytest.approx(expected, abs=1e-4)


def test_a_strength_table_and_a_rating_fit_give_the_same_answers(answer):
    model = shutil.copy(ROOT / "models/weights/pretrained-3.safetensors", ".")
    found = top_moves(answer("move", f"{model}@elo=1000", "--moves", "e4"))
    assert found == pytest.approx(ANSWERS["@elo=1000"], abs=1e-4)
    estimate = answer("rating", "personal/held-out.pgn", "--player", "a", "--model", model)
    assert estimate["rating"] == pytest.approx(ANSWERS["rating"], abs=1)

"""`chessexp export`, and the graph's agreement with torch."""

import json
from itertools import pairwise

import numpy as np
import pytest
import torch

import chessexp
from chessexp.cli.main import main
from chessexp.models.model_file import MODEL_FILE, save_model
from chessexp.models.registry import BUILT_IN, build_model
from chessexp.players.base import Clocks
from chessexp.players.onnx_backend import OnnxBackend
from chessexp.players.tracing import _merge_repeated
from tests.plugin_support import installed
from tests.serving.serving_support import save_untrained_model
from tests.support import ROOT, random_boards

pytestmark = pytest.mark.slow

SOURCE = """
    import torch
    from torch import nn

    def hurry(rows):
        return rows["clock"] / rows["base_seconds"]

    class Hurried(nn.Module):
        input_columns = ("hurry", "phase")

        def __init__(self):
            super().__init__()
            self.target = nn.Embedding(64, 2)

        def loss(self, positions, targets):
            return -self.log_probs(positions, targets.move[:, None]).mean()

        def log_probs(self, positions, legal_moves):
            hurry, phase = positions.columns["hurry"].nan_to_num(1.0), positions.columns["phase"]
            told = torch.stack([hurry, 1 + phase.float()], 1).view(len(legal_moves), 2, 1)
            scores = (self.target(legal_moves.long() % 64) @ told)[..., 0]
            return scores.masked_fill(legal_moves < 0, -torch.inf).log_softmax(1)

    class Branching(Hurried):
        def log_probs(self, positions, legal_moves):
            scores = super().log_probs(positions, legal_moves)
            return scores if positions.ratings.sum() > 0 else 2 * scores
"""


def whole_games(count):
    """Return positions whose moves go back to the start."""
    boards = random_boards(count)
    for before, board in pairwise(boards):
        if board.ply():
            move = board.peek()
            vars(board).update(vars(before.copy()))
            board.push(move)
    return boards


def assert_same_answers(folder, boards):
    graph, weights = (chessexp.load(folder / name) for name in ("model.onnx", MODEL_FILE))
    ratings = [(900 + row, 2000) for row in range(len(boards))]
    clocks = [Clocks(row % 180, 60, 180, 0) if row % 3 else None for row in range(len(boards))]
    expected = weights.policies(boards, ratings, clocks)
    for ours, theirs in zip(graph.policies(boards, ratings, clocks), expected, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-4)
    for head in ("outcomes", "think_times"):
        ours, theirs = (getattr(p, head)(boards[:50], None, clocks[:50]) for p in (graph, weights))
        assert ours is theirs is None or np.allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_architecture_answers_as_in_torch(name, tmp_path):
    source = save_untrained_model(tmp_path / "source.safetensors", name=name)
    main(["export", str(source), str(tmp_path / "out")])
    assert_same_answers(tmp_path / "out", whole_games(300))
    assert str(ROOT).encode() not in (tmp_path / "out/model.onnx").read_bytes()


@pytest.fixture
def saved(tmp_path):
    def save(name, seed=0):
        torch.manual_seed(seed)
        save_model(tmp_path / f"{seed}.safetensors", build_model({"name": name}), {"name": name})
        return str(tmp_path / f"{seed}.safetensors")

    groups = {"architectures": "Hurried Branching", "columns": "hurry"}
    with installed(tmp_path / "site", "hurried", SOURCE, **groups):
        yield save


def test_a_users_architecture_exports_with_its_columns_and_nothing_is_lost(saved, tmp_path, capsys):
    folder, source = tmp_path / "my model", saved("Hurried")
    main(["export", source, str(folder)])
    assert sorted(file.name for file in folder.iterdir()) == ["README.md", "model.onnx", MODEL_FILE]
    assert isinstance(chessexp.load(folder).backend, OnnxBackend)
    assert_same_answers(folder, whole_games(60))
    card = (folder / "README.md").read_text()
    assert card.startswith("---\nlibrary_name: chessexp")
    assert '["hurried"]' in card

    other = saved("Hurried", seed=1)
    with pytest.raises(SystemExit, match="holds another model"):
        main(["export", other, str(folder)])
    (folder / "README.md").write_text(edited := card.replace("A chess model", "My model"))
    capsys.readouterr()
    main(["export", other, str(folder), "--overwrite", "--json"])
    assert json.loads(capsys.readouterr().out)["kept_card"]
    assert (folder / "README.md").read_text() == edited
    assert (folder / MODEL_FILE).read_bytes() == (tmp_path / "1.safetensors").read_bytes()


@pytest.mark.parametrize("name", ["model.onnx", "model.strength.json"])
def test_a_file_of_the_users_is_replaced_only_with_overwrite(saved, tmp_path, name):
    source, folder = saved("Hurried"), tmp_path / "out"
    (tmp_path / "0.strength.json").write_text("{}")
    folder.mkdir()
    (folder / name).write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["export", source, str(folder)])
    assert {file.name: file.read_text() for file in folder.iterdir()} == {name: "mine"}
    main(["export", source, str(folder), "--overwrite"])
    assert (folder / name).read_bytes() != b"mine"
    main(["export", str(folder), str(folder)])  # its own output, and its input stays as it is
    assert chessexp.load(folder).backend.has_checksum


def test_a_network_that_cannot_be_traced_is_refused_and_leaves_nothing(saved, tmp_path):
    with pytest.raises(SystemExit, match="Branching cannot be exported"):
        main(["export", saved("Branching"), str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("spec", "reason"), [("minimax:2", "has no weights"), ("pretrained@nodes=8", "no settings")]
)
def test_only_a_models_weights_can_be_exported(spec, reason, tmp_path):
    with pytest.raises(SystemExit, match=reason):
        main(["export", spec, str(tmp_path)])


@pytest.mark.parametrize("in_place", [False, True])
def test_repeated_operations_are_merged_unless_a_result_is_changed_in_place(in_place):
    class Twice(torch.nn.Module):
        def forward(self, x):
            first, second = x.exp(), x.exp()
            return (first.mul_(2) if in_place else first * 2) - second + x * 2.0

    x = torch.arange(3.0)
    module = torch.export.export(Twice(), (x,)).module()
    _merge_repeated(module)
    assert module.code.count("aten.exp") == 1 + in_place
    torch.testing.assert_close(module(x), x.exp() + 2 * x)

"""Players that run an exported graph: the shipped one, a stranger's, and one from the Hub."""

import pickle
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import chess
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import chessexp
from chessexp.errors import ChessexpError
from chessexp.models.model_paths import MODEL_FILE, PRETRAINED_PATH, pretrained_path
from chessexp.players.backends import WEIGHTS_DIGEST, weights_digest
from chessexp.players.onnx_backend import OnnxBackend
from tests.serving.serving_support import save_untrained_model
from tests.support import ROOT, random_boards

GRAPH = PRETRAINED_PATH.with_suffix(".onnx")
VERSIONS = [1, 2, 3]
STALE = "Run `python -m tools.pretrained_graph`."
BOARDS = random_boards(1000)[::10]


@pytest.fixture(scope="module")
def player():
    return chessexp.load("pretrained")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.slow
def test_the_shipped_graph_is_that_of_the_shipped_weights_and_of_todays_code(version):
    stored = pretrained_path(version)
    exported = stored.with_suffix(".onnx")
    assert OnnxBackend(exported).metadata[WEIGHTS_DIGEST] == weights_digest(stored), STALE
    assert OnnxBackend(exported).has_checksum, STALE
    assert isinstance(chessexp.load(f"pretrained:{version}").backend, OnnxBackend)
    ratings = [(800 + 20 * row, None) for row in range(len(BOARDS))]
    for play_for in (None, "win"):
        graph, weights = (chessexp.load(p, play_for=play_for) for p in (exported, stored))
        pairs = zip(graph.policies(BOARDS, ratings), weights.policies(BOARDS, ratings), strict=True)
        assert all(ours == pytest.approx(theirs, abs=1e-4) for ours, theirs in pairs), STALE
    assert np.allclose(graph.outcomes(BOARDS), weights.outcomes(BOARDS), atol=1e-4), STALE


def test_the_plain_name_plays_through_its_graph(player):
    assert isinstance(player.backend, OnnxBackend)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.slow
def test_the_shipped_graph_is_small_names_no_source_and_runs_its_layers_once(version):
    stored = pretrained_path(version)
    content = stored.with_suffix(".onnx").read_bytes()
    assert len(content) < stored.stat().st_size + 1_000_000
    assert b"site-packages" not in content
    nodes = onnx.load_from_string(content).graph.node
    assert b".py" not in b"".join(node.SerializeToString() for node in nodes)
    operations = Counter(node.op_type for node in nodes)
    assert operations["Softmax"] == len(chessexp.load(f"pretrained:{version}").network.blocks)


@pytest.mark.slow
def test_the_shipped_model_plays_and_searches_without_the_heavy_packages_or_telemetry(tmp_path):
    program = """if True:
        import sys
        class Missing:
            def find_spec(name, *_):
                if name in ("torch", "pydantic", "hydra", "pyarrow", "onnx", "safetensors"):
                    raise ModuleNotFoundError(name=name)
        sys.meta_path.insert(0, Missing)
        import chessexp.serving.web.app  # the board, with Stockfish's verdicts
        from chessexp.cli.main import main
        main(["move", "pretrained@nodes=4", "--moves", "e4 e5 Nf3 Qh4"])
        main(["move", sys.argv[1]])
    """
    command = [sys.executable, "-c", program, PRETRAINED_PATH]
    home = {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, capture_output=True, text=True, env=home)
    assert not list(tmp_path.iterdir())  # telemetry would store an id for the machine
    assert done.stdout.startswith("Nxh4")
    assert done.stderr.startswith("error: ")
    assert "needs the package torch" in done.stderr


def test_changes_to_the_network_of_a_graph_player_take_effect():
    player = chessexp.load("pretrained")
    for weights in player.network.parameters():
        weights.data.zero_()
    assert list(player.policy(chess.Board()).values()) == pytest.approx([1 / 20] * 20)
    with pytest.raises(ChessexpError, match="only a graph"):
        _ = chessexp.load(GRAPH).network


def test_threads_and_pickled_copies_get_the_same_answers(player):
    expected = [player.policy(board) for board in BOARDS[:40]]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(player.policy, BOARDS[:40])) == expected
    assert pickle.loads(pickle.dumps(player)).policy(BOARDS[0]) == expected[0]


def test_a_folder_never_plays_the_graph_of_other_weights(tmp_path, player):
    shutil.copy(GRAPH, tmp_path / "model.onnx")
    assert chessexp.load(str(tmp_path)).policy(BOARDS[5]) == player.policy(BOARDS[5])
    weights = save_untrained_model(tmp_path / MODEL_FILE)
    assert chessexp.load(tmp_path).policy(BOARDS[5]) == chessexp.load(weights).policy(BOARDS[5])


def graph_of(scores, version="1"):
    """Return a graph that gives `scores`, whatever the position."""
    moves = helper.make_tensor_value_info("legal_moves", TensorProto.INT64, ["batch", "moves"])
    output = helper.make_tensor_value_info("log_probs", TensorProto.FLOAT, None)
    nodes = [helper.make_node("Identity", ["scores"], ["log_probs"])]
    graph = helper.make_graph(nodes, "graph", [moves], [output], [scores])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    helper.set_model_props(model, {"format_version": version})
    return model


def scores(count=20):
    return onnx.numpy_helper.from_array(np.zeros((1, count), np.float32), "scores")


@pytest.mark.parametrize("in_a_node", [False, True])
@pytest.mark.parametrize("location", ["secret", "{folder}/secret", "../{name}/secret"])
def test_a_graph_cannot_read_another_file(tmp_path, monkeypatch, location, in_a_node):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path.parent))
    (tmp_path / "secret").write_bytes(bytes(80))
    tensor = scores()
    onnx.external_data_helper.set_external_data(
        tensor, location.format(folder=tmp_path, name=tmp_path.name)
    )
    tensor.ClearField("raw_data")
    model = graph_of(tensor)
    if in_a_node:
        model.graph.ClearField("initializer")
        model.graph.node.insert(0, helper.make_node("Constant", [], ["scores"], value=tensor))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ChessexpError, match="damaged"):
        chessexp.load("model.onnx")
    (tmp_path / "model.onnx").write_bytes(graph_of(scores()).SerializeToString())
    assert len(chessexp.load("model.onnx").policy(chess.Board())) == 20


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        pytest.param(b"", "damaged", id="empty"),
        pytest.param(GRAPH.read_bytes()[:5000], "damaged", id="cut-off"),
        pytest.param(graph_of(scores(), "").SerializeToString(), "no format version", id="foreign"),
        pytest.param(graph_of(scores(), "2").SerializeToString(), "newer chessexp", id="newer"),
        pytest.param(graph_of(scores(7)).SerializeToString(), "shape", id="wrong-shape"),
    ],
)
def test_a_bad_graph_is_refused(tmp_path, content, reason):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(ChessexpError, match=reason):
        chessexp.load(tmp_path / "bad.onnx").move(chess.Board())


def zeroed(content):
    """Return a graph with 16 KB of its largest matrix of weights lost, so that it still parses."""
    tensors = onnx.load_from_string(content).graph.initializer
    matrix = max((t.raw_data for t in tensors if t.data_type == TensorProto.FLOAT16), key=len)
    start = content.index(matrix)
    assert len(matrix) >= 16384
    return content[:start] + bytes(16384) + content[start + 16384 :]


def without_checksum(content):
    """Return the graph as 0.1.0 exported it."""
    model = onnx.load_from_string(content)
    assert model.metadata_props.pop().key == "graph_sha256"
    return model.SerializeToString()


@pytest.mark.parametrize("name", ["", "model.onnx"])
@pytest.mark.parametrize(
    ("stored", "cause"), [(bytes, "its checksum"), (without_checksum, "not those of model.safe")]
)
@pytest.mark.slow
def test_a_zeroed_block_is_noticed(tmp_path, player, name, stored, cause):
    shutil.copy(PRETRAINED_PATH, tmp_path / MODEL_FILE)
    (tmp_path / "model.onnx").write_bytes(content := stored(GRAPH.read_bytes()))
    intact = chessexp.load(tmp_path / name)
    assert isinstance(intact.backend, OnnxBackend)
    assert intact.policy(BOARDS[5]) == player.policy(BOARDS[5])
    (tmp_path / "model.onnx").write_bytes(zeroed(content))
    with pytest.raises(ChessexpError, match=f"damaged.*{cause}"):
        chessexp.load(tmp_path / name)


def test_a_zeroed_block_gets_a_warning_where_there_is_nothing_to_check_against(tmp_path, caplog):
    (graph := tmp_path / "model.onnx").write_bytes(without_checksum(GRAPH.read_bytes()))
    chessexp.load(graph)
    assert not caplog.text
    graph.write_bytes(zeroed(graph.read_bytes()))
    chessexp.load(graph)
    assert "may be damaged" in caplog.text


@pytest.mark.parametrize("stored", [bytes, without_checksum])
def test_a_bad_byte_in_the_metadata_is_reported(tmp_path, stored):
    before, _, after = stored(GRAPH.read_bytes()).rpartition(b"squares")
    (tmp_path / "bad.onnx").write_bytes(before + b"squ\xffres" + after)
    with pytest.raises(ChessexpError, match=r"bad\.onnx is damaged"):
        chessexp.load(tmp_path / "bad.onnx")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The Hub's cache, offline, with one repository in it. Returns the folder of its files."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository, commit = tmp_path / "models--someone--model", "a" * 40
    (repository / "refs").mkdir(parents=True)
    for revision in ("main", "v1"):
        (repository / "refs" / revision).write_text(commit)
    (repository / "snapshots" / commit).mkdir(parents=True)
    return repository / "snapshots" / commit


@pytest.mark.parametrize("spec", ["hf:someone/model", "hf://someone/model:v1@nodes=2"])
def test_a_model_of_the_hub_plays(hub, spec, player):
    shutil.copy(GRAPH, hub / "model.onnx")
    shutil.copy(PRETRAINED_PATH, hub / MODEL_FILE)
    loaded = chessexp.load(spec)
    assert isinstance(loaded.backend, OnnxBackend)
    assert loaded.outcomes(BOARDS[:2]) == player.outcomes(BOARDS[:2])


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("hf:model", "needs a repository"),
        ("hf:someone/other", "Cannot fetch"),
        ("hf:someone/model", "has neither"),
    ],
)
def test_a_repository_without_a_model_is_refused(hub, spec, reason):
    with pytest.raises(ChessexpError, match=reason):
        chessexp.load(spec)


def test_a_command_that_the_small_install_cannot_run_names_the_missing_package():
    program = "import sys; sys.modules['yaml'] = None; from chessexp.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "train"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("error: train needs the package yaml")

import math

import chess
import pytest
import torch
import torch.nn.functional as F
from lightning.pytorch import Callback
from torch.utils._python_dispatch import TorchDispatchMode

from chessexp.config.compose import compose_config
from chessexp.config.training import OptimSettings
from chessexp.models.interface import held_out_sums
from chessexp.models.optimizers import (
    build_optimizer,
    group_linear_weights,
    group_weights,
    stored_groups,
)
from chessexp.notation.batches import Batch, Targets
from chessexp.notation.moves import encode_move
from chessexp.training import fitting
from tests.encoding_support import encode_move_lists, encode_positions
from tests.training.training_support import prepare_sample, run


class Scripted:
    def __init__(self, probabilities, guesses):
        self.probabilities, self.guesses = probabilities, guesses

    def log_probs(self, positions, legal_moves):
        return torch.tensor(self.probabilities).log()

    def best_guess(self, positions):
        return torch.tensor([encode_move(chess.Move.from_uci(uci)) for uci in self.guesses])


def test_metrics_match_a_count_by_hand():
    moves = [chess.Move.from_uci(uci) for uci in ("a2a3", "b2b3", "c2c3", "d2d3")]
    played = torch.tensor([encode_move(moves[index]) for index in (1, 0, 3, 1)])
    batch = Batch(
        encode_positions([chess.Board()] * 4),
        Targets(played, torch.zeros(4)),
        encode_move_lists([moves, moves, moves, moves[:2]]),
    )
    # The played move is first, third, fourth, and tied with an earlier one.
    probabilities = [[0.1, 0.6, 0.2, 0.1], [0.2, 0.4, 0.3, 0.1], [0.4, 0.3, 0.2, 0.1]]
    network = Scripted([*probabilities, [0.5, 0.5, 0, 0]], ["b2b3", "e1e8", "a2a3", "d2d3"])
    loss = -math.log(0.6 * 0.2 * 0.1 * 0.5)
    assert held_out_sums(network, batch).tolist() == pytest.approx([4, loss, 1, 3, 2])


@pytest.mark.parametrize(
    ("grouping", "sizes"), [(group_weights, [1, 2, 3]), (group_linear_weights, [0, 0, 6])]
)
def test_a_checkpoint_decides_how_the_weights_are_grouped(grouping, sizes):
    network = torch.nn.Sequential(*(torch.nn.Conv2d(2, 2, 1) for _ in range(3)))
    optim = OptimSettings.of(compose_config(["optim=adamw"]).optim)
    state = build_optimizer(network, optim, groups=grouping(network)).state_dict()
    groups = stored_groups(network, state)
    build_optimizer(network, optim, groups=groups).load_state_dict(state)
    assert [len(group) for group in groups] == sizes


class Watcher(Callback):
    """Notes the steps in which a value is read by the host, and the gradients after clipping."""

    def __init__(self):
        self.reading_steps, self.norms = set(), []

    def on_train_start(self, trainer, pl_module):
        self.trainer = trainer

    def on_train_batch_start(self, trainer, *_):
        self.step = trainer.global_step + 1

    def on_train_batch_end(self, trainer, pl_module, *_):
        self.norms.append(torch.nn.utils.get_total_norm([p.grad for p in pl_module.parameters()]))

    def note_read(self):
        if hasattr(self, "step") and self.trainer.training:
            self.reading_steps.add(self.step)


class HostReads(TorchDispatchMode):
    WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero")

    def __init__(self, watcher):
        super().__init__()
        self.watcher = watcher

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__ in self.WAITING:
            self.watcher.note_read()
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(("model", "optim"), [("squares", "muon"), ("decoder", "adamw")])
@pytest.mark.slow
def test_only_logging_steps_wait_for_the_device(tmp_path, monkeypatch, model, optim):
    watcher, tolist = Watcher(), torch.Tensor.tolist
    monkeypatch.setattr(fitting, "callbacks_of", lambda config: [watcher])
    monkeypatch.setattr(torch.Tensor, "tolist", lambda x: (watcher.note_read(), tolist(x))[1])
    # On the CPU alone, one_hot reads its input to check the range.
    monkeypatch.setattr(F, "one_hot", lambda x, n: (x[..., None] == torch.arange(n)).long())
    settings = ["trainer.max_steps=9", "checkpoint.every_steps=100", "optim.clip_norm=0.01"]
    shards = prepare_sample(tmp_path / "shards", 600)
    with HostReads(watcher):
        run(shards, tmp_path / "run", f"model={model}", f"optim={optim}", *settings)
    assert watcher.reading_steps == {4, 8, 9}
    assert [float(norm) for norm in watcher.norms] == pytest.approx([0.01] * 9, rel=1e-3)

"""The layer of the compiled step, against the plain one."""

import pytest
import torch

from chessexp.models.interface import compile_network
from chessexp.models.squares import heads, network
from tests.models.model_support import random_batch, scrambled
from tests.support import random_boards


def loss_and_gradients(model, batch, bf16=False):
    model.zero_grad()
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        loss = model.loss(*batch)
    loss.backward()
    return loss.item(), {name: weight.grad.clone() for name, weight in model.named_parameters()}


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.2)])
def test_it_has_the_loss_and_every_gradient_of_the_plain_layer(monkeypatch, bf16, tolerance):
    model, batch = scrambled("squares", lookahead=True), random_batch(random_boards(8))[:2]
    loss, gradients = loss_and_gradients(model, batch)
    for module in (network, heads):
        monkeypatch.setattr(module, "is_compiling_step", lambda: True)
    monkeypatch.setattr(network.Block, "forward", None)
    fused_loss, fused = loss_and_gradients(model, batch, bf16)
    assert fused_loss == pytest.approx(loss, rel=tolerance / 10)
    for name, expected in gradients.items():
        assert (fused[name] - expected).norm() <= tolerance * expected.norm() + 1e-7, name


@pytest.mark.slow
def test_one_graph_serves_every_layer_and_validation_compiles_none():
    positions, targets, legal_moves = random_batch(random_boards(8))
    model, graphs = scrambled("squares", layers=3, lookahead=True).train(), []
    expected, gradients = loss_and_gradients(model, (positions, targets))

    def trace_only(graph, inputs):
        graphs.append(graph.code)
        return graph

    torch.compiler.reset()
    compile_network(model)
    with torch.compiler.set_stance(force_backend=trace_only):
        loss, found = loss_and_gradients(model, (positions, targets))
        traced = len(graphs)
        model.eval().log_probs(positions, legal_moves)
    assert loss == pytest.approx(expected, rel=1e-5)
    torch.testing.assert_close(found, gradients, atol=1e-4, rtol=1e-3)
    assert sum("mlp_out" in code for code in graphs) == 1
    assert len(graphs) == traced

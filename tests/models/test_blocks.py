import pytest
import torch
import torch.nn.functional as F

from chessexp.models.blocks import attend
from chessexp.models.interface import compile_network
from tests.models.model_support import random_batch, scrambled
from tests.support import random_boards


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
@pytest.mark.parametrize("kind", ["none", "mask", "learned"])
def test_every_path_of_attention_agrees_with_pytorchs(kind, dtype, tolerance):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 2, 9, 8).to(dtype)
    biases = {"none": None, "mask": torch.ones(9, 9).bool().tril(), "learned": torch.randn(2, 9, 9)}
    bias = biases[kind]
    expected = F.scaled_dot_product_attention(query.float(), key.float(), value.float(), bias)
    found = attend(query, key, value, bias).float()
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("kind", ["decoder", "squares"])
@pytest.mark.slow
def test_a_compiled_step_gives_the_same_loss_and_keeps_the_weights_names(kind):
    positions, targets, _ = random_batch(random_boards(8))
    network = scrambled(kind)
    expected, names = network.loss(positions, targets), list(network.state_dict())
    graphs = []

    def trace_only(graph, inputs):  # generating kernels would take minutes
        graphs.append(graph)
        return graph

    compile_network(network)
    with torch.compiler.set_stance(force_backend=trace_only):
        torch.testing.assert_close(network.loss(positions, targets), expected)
    assert graphs
    assert list(network.state_dict()) == names

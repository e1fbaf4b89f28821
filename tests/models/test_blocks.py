import pytest
import torch
import torch.nn.functional as F

from chessexp.models.blocks import attend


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

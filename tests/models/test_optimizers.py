import copy

import pytest
import torch
from torch import nn

from chessexp.config.training import OptimSettings
from chessexp.errors import ChessexpError
from chessexp.models.optimizers import MuonAdamW, build_optimizer, build_scheduler
from tests.models.model_support import scrambled

OPTIM = OptimSettings.of(
    {
        "name": "muon",
        "lr": 0.01,
        "weight_decay": 0.1,
        "beta1": 0.9,
        "beta2": 0.95,
        "momentum": 0.95,
        "warmup_steps": 100,
        "decay_fraction": 0.5,
    }
)


def distance_moved(make_optimizer):
    torch.manual_seed(0)
    weights = [nn.Parameter(torch.randn(shape)) for shape in [(8, 24), (8, 24), (24, 8)]]
    start = torch.cat([weight.detach().flatten() for weight in weights])
    optimizer = make_optimizer(weights)
    for _ in range(4):
        for weight in weights:
            weight.grad = torch.randn_like(weight)
        optimizer.step()
    return torch.cat([weight.detach().flatten() for weight in weights]) - start


def ours(muon):
    return lambda w: MuonAdamW(
        [{"params": w, "muon": muon, "weight_decay": 0.1}], 0.01, (0.9, 0.95), 0.95
    )


def test_the_muon_step_matches_pytorchs():
    expected = distance_moved(
        lambda w: torch.optim.Muon(w, 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    )
    # PyTorch orthogonalises in bf16.
    assert (distance_moved(ours(True)) - expected).norm() < 0.03 * expected.norm()


def test_the_adamw_step_matches_pytorchs():
    expected = distance_moved(lambda w: torch.optim.AdamW(w, 0.01, (0.9, 0.95), weight_decay=0.1))
    torch.testing.assert_close(distance_moved(ours(False)), expected)


def test_muon_takes_only_the_blocks_matrices_and_no_weight_is_left_out():
    network = scrambled("squares")
    groups = build_optimizer(network, OPTIM).param_groups
    names = {weight: name for name, weight in network.named_parameters()}
    taken = {names[weight] for group in groups if group["muon"] for weight in group["params"]}
    assert taken == {n for w, n in names.items() if n.startswith("blocks.") and w.ndim == 2}
    assert sum(len(group["params"]) for group in groups) == len(names)


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_a_restored_optimiser_takes_the_same_next_step(name):
    def step(network, optimizer):
        for weight in network.parameters():
            weight.grad = weight.detach().sin()
        optimizer.step()

    network = scrambled("decoder")
    optimizer = build_optimizer(network, OPTIM.but(name=name))
    step(network, optimizer)
    twin = copy.deepcopy(network)
    restored = build_optimizer(twin, OPTIM.but(name=name))
    restored.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    step(network, optimizer)
    step(twin, restored)
    torch.testing.assert_close(twin.state_dict(), network.state_dict(), atol=0, rtol=0)


def test_a_short_run_completes_its_whole_schedule():
    optimizer = build_optimizer(scrambled("decoder"), OPTIM)
    scheduler = build_scheduler(optimizer, OPTIM, total_steps=20)
    rates = []
    for _ in range(20):
        rates.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    assert rates == pytest.approx([0.005, *[0.01] * 10, *[0.001 * i for i in range(9, 0, -1)]])


@pytest.mark.parametrize("setting", [{"lr": "fast"}, {"lr": -1}, {"beta2": 1}, {"name": "sgd"}])
def test_an_impossible_setting_is_named(setting):
    with pytest.raises(ChessexpError, match=f"optim.{next(iter(setting))} must be"):
        build_optimizer(scrambled("decoder"), OPTIM.but(**setting))

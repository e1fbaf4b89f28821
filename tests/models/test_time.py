import math
import random
from functools import partial

import chess
import pytest
import torch

from chessexp.models.interface import check_columns, compile_network, input_columns, loss_parts
from chessexp.models.registry import build_model
from chessexp.notation.batches import Batch
from chessexp.notation.clocks import Clocks
from chessexp.notation.think_times import THINK_BINS, draw_seconds, mean_seconds
from tests.encoding_support import encode_positions
from tests.models.model_support import SETTINGS, random_batch, scrambled
from tests.support import random_boards

TIMED = {"clock": True, "think_weight": 0.5}
BOARDS = [chess.Board("1n2k3/P7/8/8/8/8/8/4K3 w - - 0 1"), *random_boards(70)[::10]]


def timed_batch(network, clocks, seconds):
    _, targets, legal = random_batch(BOARDS)
    positions = encode_positions(BOARDS, columns=input_columns(network), clocks=clocks)
    unchanged = torch.tensor([[1.0, 1.0, 0.0, 1.0]]).expand(len(BOARDS), -1)
    targets = targets._replace(noise=unchanged, columns={"think_time": torch.tensor(seconds)})
    return positions, targets, legal


def test_the_clock_is_read_through_columns_that_a_player_knows():
    network = scrambled("squares", **TIMED)
    check_columns(network)
    told = Clocks(100, 50, 180, 2)
    others = [told._replace(**{name: 9}) for name in Clocks._fields[:4]]
    answers = [
        network.log_probs(*timed_batch(network, [clocks] * 8, [0.0] * 8)[::2])[0, :5]
        for clocks in (told, *others, None, Clocks(0, 0, 0, 0), Clocks(1e6, -1, 1e6, 1e4))
    ]
    assert all(answer.isfinite().all() for answer in answers)
    assert not any(torch.allclose(answers[0], other) for other in answers[1:])


def test_a_hidden_clock_is_an_unknown_one():
    network = scrambled("squares", **TIMED)
    told, targets, _ = timed_batch(network, [Clocks(100, 50, 180, 2)] * 8, [3.0] * 8)
    hiding = targets._replace(noise=targets.noise * torch.tensor([1, 1, 1, 0]))
    unknown = timed_batch(network, None, [3.0] * 8)[0]
    assert network.loss(told, hiding) == network.loss(unknown, targets)


@pytest.mark.parametrize("more", [{}, {"clock": False}])
def test_play_gives_the_times_that_training_fits_and_unknown_ones_teach_nothing(more):
    network = scrambled("squares", **TIMED | more)
    seconds = [0.0, 0.3, 1.0, 5.0, 6.0, 9000.0, math.nan, math.nan]
    positions, targets, legal = timed_batch(network, [Clocks(100, 50, 180, 2), None] * 4, seconds)
    times = network.think_log_probs(positions, legal)
    torch.testing.assert_close(times.exp().sum(1), torch.ones(8))
    parts = loss_parts(network, Batch(positions, targets))
    assert torch.equal(network.loss(positions, targets), parts["loss"])
    expected = -times[range(6), [0, 0, 1, 5, 5, len(THINK_BINS) - 1]].sum() / 8
    torch.testing.assert_close(parts["think"], expected)
    torch.testing.assert_close(parts["loss"], parts["move"] + 0.1 * parts["outcome"] + expected / 2)
    parts["loss"].backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    assert scrambled("squares").think_log_probs(positions, legal) is None


@pytest.mark.slow
def test_a_compiled_loss_reports_the_parts_of_each_batch(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    eager, compiled = (scrambled("squares", **TIMED, layers=1) for _ in range(2))
    compile_network(compiled)
    for seconds in (1.0, 30.0):
        batch = Batch(*timed_batch(eager, None, [seconds] * 8)[:2])
        parts = loss_parts(compiled, batch)
        assert parts.keys() == {"loss", "move", "outcome", "think"}
        torch.testing.assert_close(parts, eager.loss_parts(*batch[:2])[0])


@pytest.mark.slow
def test_premoves_in_time_trouble_are_learnt():
    torch.manual_seed(0)
    network = build_model(SETTINGS["squares"] | TIMED | {"layers": 1})
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    clocks, seconds = [Clocks(5, 100, 300, 0), Clocks(200, 100, 300, 0)] * 4, [0.0, 11.0] * 4
    for step in range(40):  # every board gets both clocks, so only the clock tells
        order = 1 if step % 2 else -1
        positions, targets, legal = timed_batch(network, clocks[::order], seconds[::order])
        optimizer.zero_grad()
        network.loss(positions, targets).backward()
        optimizer.step()
    chances = network.think_log_probs(positions, legal).exp().tolist()
    assert [mean_seconds(each) for each in chances] == pytest.approx(seconds, abs=1)


def test_nobody_thinks_for_longer_than_the_clock_allows():
    even, rng = [1 / len(THINK_BINS)] * len(THINK_BINS), random.Random(0)
    for clock in (0, 0.4, 0.5, 3, 70):
        draws = [draw_seconds(even, clock, rng) for _ in range(2000)]
        assert min(draws) == 0
        assert max(draws) <= clock
        assert mean_seconds(even, clock) == pytest.approx(sum(draws) / 2000, rel=0.15, abs=0.3)

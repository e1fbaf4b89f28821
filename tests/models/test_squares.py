import re

import chess
import pytest
import torch

from chessexp.models.interface import loss_parts
from chessexp.models.model_file import PRETRAINED_PATH, load_model
from chessexp.models.squares.network import Squares
from chessexp.notation.arrays import Outcome
from chessexp.notation.batches import Batch
from chessexp.notation.moves import NO_MOVE, decode_move
from tests.encoding_support import encode_move_lists, encode_positions
from tests.models.model_support import PLAIN_SQUARES, random_batch, scrambled
from tests.support import ROOT, code_blocks, random_boards

BOARDS = random_boards(640, seed=1)[::5]


def mirror_move(move):
    return chess.Move(move.from_square ^ 56, move.to_square ^ 56, move.promotion)


def mirror_with_history(board):
    mirrored = board.root().mirror()
    for move in board.move_stack:
        mirrored.push(mirror_move(move))
    return mirrored


def test_a_colour_mirror_gets_mirrored_answers():
    network = scrambled("squares")
    boards = [*BOARDS, chess.Board("r3k2r/1P6/8/3pP3/8/8/8/R3K2R w Kq d6 0 2")]
    legal = [list(board.legal_moves) for board in boards]
    mirrored_legal = [[mirror_move(move) for move in moves] for moves in legal]
    original = network.log_probs(encode_positions(boards), encode_move_lists(legal))
    mirrors = encode_positions([mirror_with_history(board) for board in boards])
    torch.testing.assert_close(
        network.log_probs(mirrors, encode_move_lists(mirrored_legal)), original
    )


@pytest.mark.parametrize(
    ("switch", "field", "hidden"),
    [
        ("history", "last_moves", NO_MOVE),
        ("ratings", "ratings", 0),
        ("outcome_conditioning", "outcome", Outcome.WIN),
    ],
)
def test_an_input_matters_exactly_when_it_is_switched_on(switch, field, hidden):
    positions, _, legal = random_batch(BOARDS[:8])
    altered = positions._replace(**{field: torch.full_like(getattr(positions, field), hidden)})
    on, off = scrambled("squares"), scrambled("squares", **{switch: PLAIN_SQUARES[switch]})
    assert not torch.allclose(on.log_probs(positions, legal), on.log_probs(altered, legal))
    assert torch.equal(off.log_probs(positions, legal), off.log_probs(altered, legal))


@pytest.mark.parametrize(
    "switch", ["attack_inputs", "attack_bias", "offset_bias", "move_inspector", "outcome_weight"]
)
def test_each_ingredient_can_be_removed_alone(switch):
    full, ablated = scrambled("squares"), scrambled("squares", **{switch: PLAIN_SQUARES[switch]})
    assert sum(w.numel() for w in ablated.parameters()) < sum(w.numel() for w in full.parameters())
    assert ablated.loss(*random_batch(BOARDS[:8])[:2]).isfinite()


def test_training_hides_each_input_in_its_share_of_rows():
    positions, targets, _ = random_batch(BOARDS[1:2] * 2000)
    shown = scrambled("squares", hide_history=0.1, hide_ratings=0.3).training_inputs(
        positions, targets
    )
    hidden_outcome = shown.outcome == Outcome.UNKNOWN
    assert (shown.last_moves == NO_MOVE).all(1).float().mean() == pytest.approx(0.1, abs=0.03)
    assert (shown.ratings == 0).all(1).float().mean() == pytest.approx(0.3, abs=0.03)
    assert hidden_outcome.float().mean() == pytest.approx(0.5, abs=0.03)
    assert torch.equal(shown.outcome[~hidden_outcome], targets.outcome[~hidden_outcome])


@pytest.mark.parametrize(
    ("hide_outcome", "known", "learns"),
    [(1.0, True, True), (0.0, True, False), (1.0, False, False)],
)
def test_the_outcome_head_learns_only_from_hidden_known_outcomes(hide_outcome, known, learns):
    network = scrambled("squares", hide_outcome=hide_outcome)
    positions, targets, _ = random_batch(BOARDS[:8])
    if not known:
        targets.outcome.fill_(Outcome.UNKNOWN)
    network.loss(positions, targets).backward()
    assert network.outcome_head.weight.grad.any() == learns


def test_the_predicted_outcome_ignores_the_one_played_for():
    network = scrambled("squares")
    neutral = network.outcome_log_probs(encode_positions(BOARDS[:8]))
    hopeful = network.outcome_log_probs(encode_positions(BOARDS[:8], play_for=Outcome.WIN))
    assert torch.equal(neutral, hopeful)
    torch.testing.assert_close(neutral.exp().sum(1), torch.ones(8))


class Timed(Squares):
    input_columns, target_columns = ("clock",), ("think_time",)

    def __init__(self, width, **settings):
        super().__init__(width, **settings)
        self.clock, self.time = torch.nn.Linear(1, width), torch.nn.Linear(width, 1)

    def board_input(self, positions):
        return self.clock(positions.columns["clock"][:, None])

    def loss(self, positions, targets):
        parts, features = self.loss_parts(positions, targets)
        time = (self.time(features.mean(1))[:, 0] - targets.columns["think_time"]).abs().mean()
        return parts | {"loss": parts["loss"] + time, "time": time}


@pytest.mark.slow
def test_a_subclass_adds_an_input_and_a_head_in_one_pass_also_when_compiled():
    network, passes = Timed(16, layers=1, heads=2), []
    positions, targets, _ = random_batch(random_boards(6))
    positions = positions._replace(columns={"clock": torch.rand(6)})
    targets = targets._replace(columns={"think_time": torch.rand(6)})
    with network.blocks[0].register_forward_hook(lambda *_: passes.append(1)):
        parts = network.loss(positions, targets)
    assert len(passes) == 1
    assert torch.isclose(parts["loss"], parts["move"] + 0.1 * parts["outcome"] + parts["time"])
    assert torch.equal(Squares.loss(network, positions, targets) + parts["time"], parts["loss"])
    parts["loss"].backward()
    assert network.clock.weight.grad.any()
    assert network.square_features(positions).shape == (6, 64, 16)

    compiled = torch.compile(network.loss, backend="eager", fullgraph=True, dynamic=False)
    assert torch.allclose(compiled(positions, targets)["loss"], parts["loss"])
    later = positions._replace(columns={"clock": positions.columns["clock"] + 1})
    assert torch.allclose(compiled(later, targets)["loss"], network.loss(later, targets)["loss"])


def test_no_power_is_taken_of_a_hidden_layer():
    """CUDA's autocast runs `pow`, and so `square`, in fp32. The CPU's does not, so look for it."""
    called = set()

    class Calls(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            called.add(function.__name__.strip("_"))
            return function(*arguments, **keywords or {})

    with Calls():
        scrambled("squares").loss(*random_batch(random_boards(2))[:2])
    assert "relu" in called
    assert not called & {"square", "pow"}


@pytest.mark.parametrize("kind", ["squares", "plain-squares"])
def test_the_training_candidates_are_the_legal_moves_as_play_scores_them(kind):
    promoting = [chess.Board("r3k3/1P6/8/8/8/8/6p1/4K2R " + rest) for rest in ("w K -", "b q -")]
    boards, network = [*promoting * 10, *random_boards(30)], scrambled(kind)
    positions, targets, _ = random_batch(boards)
    parts, moves, log_probs = network.candidate_log_probs(positions, targets)
    assert torch.equal(parts["loss"], network.loss(positions, targets))
    for board, row, played in zip(boards, moves.tolist(), targets.move.tolist(), strict=True):
        first, *others = (decode_move(move) for move in row if move != NO_MOVE)
        assert first == decode_move(played)
        expected = [m for m in board.legal_moves if m.uci()[:4] != first.uci()[:4]]
        expected = [m for m in expected if m.promotion in (None, chess.QUEEN)]
        assert sorted(others, key=str) == sorted(expected, key=str)
    shown = network.training_inputs(positions, targets)
    torch.testing.assert_close(log_probs, network.log_probs(shown, moves))


@pytest.mark.slow
def test_the_guides_student_learns_its_teachers_probabilities():
    [code] = (b for b in code_blocks(ROOT / "docs/new-architecture.md", "python") if "Student" in b)
    assert not re.search(r"\._", code)
    exec(code, guide := {})
    torch.manual_seed(0)
    student = guide["Student"](width=32, layers=1, heads=2)
    boards = random_boards(8)
    _, targets, legal = random_batch(boards)
    positions = encode_positions(boards, columns=student.input_columns)
    taught = load_model(PRETRAINED_PATH).network.log_probs(positions, legal).detach().exp()

    def distance():
        return (student.log_probs(positions, legal).exp() - taught).abs().sum(1).mean() / 2

    before, optimizer = distance(), torch.optim.Adam(student.parameters(), 1e-2)
    for _ in range(40):
        optimizer.zero_grad()
        loss_parts(student, Batch(positions, targets))["teacher"].backward()
        optimizer.step()
    assert distance() < before / 3
    assert student.state_dict().keys() == Squares(32, 1, 2).state_dict().keys()

import chess
import pytest
import torch
from omegaconf import OmegaConf
from torch.utils._pytree import tree_map_only

from chessexp.errors import ChessexpError
from chessexp.models.blocks import join_moves, split_moves
from chessexp.models.registry import BUILT_IN, build_model, count_parameters
from chessexp.notation.moves import NO_MOVE, decode_move
from tests.encoding_support import encode_move_lists, encode_positions
from tests.models.model_support import SETTINGS, random_batch, scrambled
from tests.support import ROOT, random_boards

every_kind = pytest.mark.parametrize("kind", SETTINGS)
PROMOTING = [
    chess.Board("1n2k3/P7/8/8/8/8/8/4K3 w - - 0 1"),
    chess.Board("4k3/8/8/8/8/8/1p6/R3K3 b - - 0 1"),
]
CROWDED = chess.Board("R6R/3Q4/1Q4Q1/4Q3/2Q4Q/Q4Q2/pp1Q4/kBNN1KB1 w - - 0 1")
BOARDS = [*PROMOTING, *random_boards(140)[::10]]


@every_kind
def test_every_legal_move_and_nothing_else_has_probability(kind):
    positions, _, legal = random_batch([*BOARDS, CROWDED])
    probabilities = scrambled(kind).log_probs(positions, legal).exp()
    assert torch.equal(probabilities > 0, legal != NO_MOVE)
    torch.testing.assert_close(probabilities.sum(1), torch.ones(len(legal)))


@every_kind
def test_an_answer_does_not_depend_on_the_rest_of_the_batch(kind):
    network = scrambled(kind)
    together = network.log_probs(*random_batch(BOARDS)[::2])
    for board, row in zip(BOARDS, together, strict=True):
        alone = network.log_probs(*random_batch([board])[::2])[0]
        torch.testing.assert_close(alone, row[: len(alone)], atol=1e-4, rtol=1e-4)


@every_kind
def test_play_uses_the_distribution_that_training_fits(kind):
    network = scrambled(kind, **({"outcome_weight": 0} if "squares" in kind else {}))
    for board in (*PROMOTING, BOARDS[5]):
        positions, targets, legal = random_batch([board])
        targets = targets._replace(noise=torch.tensor([[1.0, 1.0, 0.0, 0.0]]))  # inputs unchanged
        losses = [network.loss(positions, targets._replace(move=move)) for move in legal.T]
        expected = (-torch.stack(losses)).log_softmax(0)
        played = network.log_probs(positions, legal)[0]
        torch.testing.assert_close(played, expected, atol=1e-4, rtol=1e-4)


@every_kind
@pytest.mark.slow
def test_a_small_batch_is_memorised(kind):
    torch.manual_seed(0)
    network = build_model(SETTINGS[kind])
    positions, targets, legal = random_batch(BOARDS)
    targets.move[:2] = encode_move_lists([[chess.Move.from_uci(m) for m in ("a7b8n", "b2b1r")]])
    optimizer = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(40 if "bound" in kind else 120):
        optimizer.zero_grad()
        network.loss(positions, targets).backward()
        optimizer.step()
    if "squares" in kind:
        positions = network.training_inputs(positions, targets)
    best = network.log_probs(positions, legal).argmax(1, keepdim=True)
    assert legal.gather(1, best)[:, 0].tolist() == targets.move.tolist()
    assert network.best_guess(positions).tolist() == targets.move.tolist()


@every_kind
def test_every_weight_gets_a_finite_gradient_in_bf16(kind):
    network = scrambled(kind).train()
    with torch.autocast("cpu", torch.bfloat16):
        loss = network.loss(*random_batch([*BOARDS[:3], CROWDED])[:2])
    loss.backward()
    for name, weight in network.named_parameters():  # DDP hangs on a weight without one
        assert weight.grad is not None, name
        assert weight.grad.isfinite().all(), name


@every_kind
def test_the_loss_never_reads_a_value_back_to_the_host(kind):
    # The meta device holds no values, so any `.item()` or data-dependent shape raises.
    positions, targets, _ = random_batch(BOARDS)
    positions, targets = tree_map_only(torch.Tensor, lambda x: x.to("meta"), (positions, targets))
    assert scrambled(kind).to("meta").loss(positions, targets).shape == ()


@pytest.mark.parametrize("kind", ["decoder", "conditional-encoder", "bound-decoder"])
def test_a_conditional_model_cannot_see_the_answer_it_is_asked_for(kind):
    network = scrambled(kind)
    positions, targets, _ = random_batch(BOARDS)
    origin, target, promotion = split_moves(targets.move[:, None])
    before = network.factor_logits(positions.tokens, targets.move[:, None], 1)

    def changed_by(*parts):
        after = network.factor_logits(positions.tokens, join_moves(*parts), 1)
        return [not torch.allclose(a, b, atol=1e-5) for a, b in zip(after, before, strict=True)]

    assert changed_by(origin ^ 1, target, promotion) == [False, True, True]
    assert changed_by(origin, target ^ 1, promotion) == [False, False, "bound" not in kind]
    assert changed_by(origin, target, (promotion + 1) % 5) == [False, False, False]


@pytest.mark.parametrize(("kind", "looks_ahead"), [("decoder", False), ("encoder", True)])
def test_only_the_encoder_lets_a_token_see_later_ones(kind, looks_ahead):
    network = scrambled(kind)
    outputs = []
    network.transformer.blocks[-1].register_forward_hook(lambda _, __, x: outputs.append(x))
    white, black = chess.Board(), chess.Board()
    black.turn = chess.BLACK
    network.transformer(encode_positions([white, black]).tokens)
    pieces_as_white, pieces_as_black = outputs[0][:, :65]
    assert torch.allclose(pieces_as_white, pieces_as_black, atol=1e-5) != looks_ahead


@pytest.mark.parametrize(("kind", "looks_ahead"), [("decoder", False), ("encoder", True)])
def test_only_the_encoder_lets_a_bound_piece_see_later_ones(kind, looks_ahead):
    network = scrambled(kind, bind_squares=True)
    outputs = []
    network.transformer.blocks[-1].register_forward_hook(lambda _, __, x: outputs.append(x))
    last_piece_changed = chess.Board()
    last_piece_changed.set_piece_at(chess.A1, chess.Piece.from_symbol("N"))
    network.transformer(encode_positions([chess.Board(), last_piece_changed]).tokens)
    before, after = outputs[0]
    assert torch.allclose(before[:31], after[:31], atol=1e-5) != looks_ahead
    assert not torch.allclose(before[32], after[32], atol=1e-5)


@pytest.mark.parametrize("kind", ["bound-encoder", "bound-decoder"])
def test_bound_pieces_give_a_mirrored_board_mirrored_answers(kind):
    network, legal = scrambled(kind), random_batch(BOARDS)[2]
    origin, target, promotion = split_moves(legal)
    mirrored = join_moves(origin ^ 56, target ^ 56, promotion).where(legal != NO_MOVE, NO_MOVE)
    torch.testing.assert_close(
        network.log_probs(encode_positions([board.mirror() for board in BOARDS]), mirrored),
        network.log_probs(encode_positions(BOARDS), legal),
    )


def test_an_untrained_encoders_free_guess_is_usually_illegal():
    guesses = scrambled("encoder").best_guess(encode_positions(BOARDS))
    legal = [decode_move(g) in b.legal_moves for g, b in zip(guesses, BOARDS, strict=True)]
    assert sum(legal) < len(BOARDS) / 2


@pytest.mark.parametrize("size", ["tiny", "small", "base"])
def test_sizes_are_matched_across_architectures(size):
    counts = []
    for name in BUILT_IN:
        files = {"size": f"size/{size}.yaml", "model": f"model/{name}.yaml"}
        config = OmegaConf.create({k: OmegaConf.load(ROOT / "conf" / f) for k, f in files.items()})
        counts.append(count_parameters(build_model(config.model)))
        if "bind_squares" in config.model:
            counts.append(count_parameters(build_model({**config.model, "bind_squares": True})))
    assert max(counts) < 1.05 * min(counts), counts


@pytest.mark.parametrize(
    ("kind", "setting", "message"),
    [
        ("decoder", {"heads": 5}, "multiple of 5, such as 35"),
        ("decoder", {"layers": 0}, "size.layers=0"),
        ("decoder", {"depth": 3}, "depth"),
        ("decoder", {"name": "os.system"}, "No architecture is registered"),
        ("encoder", {"head": "joint"}, "independent or conditional"),
        ("squares", {"history": 9}, "0 to 8"),
        ("squares", {"legal_loss": False}, "move_inspector=false"),
        ("squares", {"hide_outcome": 50}, "hide_outcome=50"),
    ],
)
def test_impossible_settings_are_named(kind, setting, message):
    with pytest.raises(ChessexpError, match=message):
        build_model({**SETTINGS[kind], **setting})

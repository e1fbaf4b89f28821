import random

import torch

from chessexp.models.registry import build_model
from chessexp.notation.batches import Targets
from tests.encoding_support import encode_move_lists, encode_positions

SMALL = {"width": 32, "layers": 2, "heads": 2}
PLAIN_SQUARES = {
    "history": 0,
    "ratings": False,
    "outcome_conditioning": False,
    "attack_inputs": False,
    "attack_bias": False,
    "offset_bias": False,
    "legal_loss": False,
    "move_inspector": False,
    "outcome_weight": 0,
}
SETTINGS = {
    "encoder": {"name": "encoder", **SMALL},
    "conditional-encoder": {"name": "encoder", "head": "conditional", **SMALL},
    "decoder": {"name": "decoder", **SMALL},
    "bound-encoder": {"name": "encoder", "bind_squares": True, **SMALL},
    "bound-decoder": {"name": "decoder", "bind_squares": True, **SMALL},
    "squares": {"name": "squares", **SMALL},
    "plain-squares": {"name": "squares", **SMALL, **PLAIN_SQUARES},
}


def scrambled(kind, **settings):
    """Return a network with no zero weights: a new one's blocks pass their input through."""
    torch.manual_seed(0)
    return scramble(build_model({**SETTINGS[kind], **settings}))


def scramble(network):
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return network.eval()


def random_batch(boards, seed=0):
    """Return positions, random legal targets, and the legal moves."""
    rng = random.Random(seed)
    legal = [list(board.legal_moves) for board in boards]
    played = encode_move_lists([[rng.choice(moves)] for moves in legal])[:, 0]
    outcomes = torch.tensor([rng.randrange(3) for _ in boards], dtype=torch.int8)
    noise = torch.rand(len(boards), 4, generator=torch.Generator().manual_seed(seed))
    positions = encode_positions(boards, [(2200, 1900)] * len(boards))
    return positions, Targets(played, outcomes, noise), encode_move_lists(legal)

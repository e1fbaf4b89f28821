"""What chessexp asks of any architecture: the columns that it names, its loss and its predictions.

An architecture may be a user's, so each answer is checked here, with an error that names it.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from chessexp.errors import ChessexpError
from chessexp.notation.batches import Batch
from chessexp.notation.columns import check_column
from chessexp.notation.moves import NO_MOVE
from chessexp.notation.probing import check_inputs, probe_rows

HELD_OUT_METRICS = ("loss", "top1", "top3", "illegal_rate")
GRADIENT_NORM = "gradient_norm"
_OWN_TRAINING_METRICS = (GRADIENT_NORM, "lr", "positions_per_second")


def input_columns(network: nn.Module) -> tuple[str, ...]:
    return _names(network, "input_columns")


def target_columns(network: nn.Module) -> tuple[str, ...]:
    return _names(network, "target_columns")


def needs_history(network: nn.Module) -> bool:
    """Tell whether it reads whole games, as `chessexp.notation.histories` lays them out."""
    return bool(getattr(network, "needs_history", False))


def loader_arguments(network: nn.Module) -> dict[str, Any]:
    """Return the arguments with which `PositionsDataModule` gives the batches that it reads."""
    return {
        "input_columns": input_columns(network),
        "target_columns": target_columns(network),
        "history": needs_history(network),
    }


def check_columns(network: nn.Module) -> None:
    """Refuse an unknown or faulty column, and an input that a player could not compute."""
    for name in (*input_columns(network), *target_columns(network)):
        check_column(name)
        probe_rows().numbers(name)
    check_inputs(input_columns(network))


def _names(network: nn.Module, attribute: str) -> tuple[str, ...]:
    names = getattr(network, attribute, ())
    names = (names,) if isinstance(names, str) else tuple(names)  # ("clock") lacks only a comma
    if not all(isinstance(name, str) for name in names):
        raise ChessexpError(
            f"{type(network).__name__}.{attribute} must hold the names of columns, not {names}. "
            "Register each function in the entry-point group chessexp.columns."
        )
    return names


def compile_network(network: nn.Module) -> None:
    """Compile the training step in place; the names of the weights do not change.

    Only `loss` is compiled. Its shapes are fixed, unless it reads games of any length, while
    `log_probs` sees a new one in most calls.
    The methods named in `network.uncompiled` are left out, and those in `compiled_apart` get a
    graph of their own, which serves every call. Decorating them instead would make every player
    import the compiler, which takes seconds.
    """
    for module in network.modules():
        for name in getattr(module, "compiled_apart", ()):
            setattr(module, name, _compiled_for_training(module, getattr(module, name)))
    for name in getattr(network, "uncompiled", ()):
        setattr(network, name, torch.compiler.disable(getattr(network, name)))
    network.loss = torch.compile(network.loss, dynamic=needs_history(network))  # type: ignore[arg-type,assignment]


def _compiled_for_training(module: nn.Module, method: Callable[..., Any]) -> Callable[..., Any]:
    compiled = torch.compile(method, dynamic=False)
    return torch.compiler.disable(lambda *args: (compiled if module.training else method)(*args))


def loss_parts(network: Any, batch: Batch) -> dict[str, Tensor]:
    """Return the network's loss under "loss", and any parts that it names."""
    returned = network.loss(batch.positions, batch.targets)
    if not isinstance(returned, Mapping):
        returned = {"loss": returned, **getattr(network, "latest_loss_parts", {})}
    parts = dict(returned)
    source = f"The loss of {_name(network)}"
    if "loss" not in parts or parts.keys() & _OWN_TRAINING_METRICS:
        raise ChessexpError(
            f"{source} has the parts {', '.join(map(str, parts))}. Name the total 'loss', "
            f"and no part {', '.join(_OWN_TRAINING_METRICS)}."
        )
    for name, value in parts.items():
        if name != "loss" and isinstance(value, int | float):
            parts[name] = value = torch.tensor(float(value))
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise ChessexpError(
                f"{source} gives {name!r} as {_kind(value)}. Return the batch's mean as a tensor."
            )
    return {name: value.reshape(()) for name, value in parts.items()}


def held_out_sums(network: Any, batch: Batch) -> Tensor:
    """Return the number of positions, then the sum over them of each of `HELD_OUT_METRICS`."""
    legal_moves = batch.legal_moves
    assert legal_moves is not None
    log_probs = network.log_probs(batch.positions, legal_moves)  # (B, L)
    if not isinstance(log_probs, Tensor) or log_probs.shape != legal_moves.shape:
        raise ChessexpError(
            f"log_probs of {_name(network)} gives {_kind(log_probs)}, and the legal moves have "
            f"shape {tuple(legal_moves.shape)}. Return one value for each."
        )
    log_probs = log_probs.float()
    played = (legal_moves == batch.targets.move[:, None]).int().argmax(1, keepdim=True)  # (B, 1)
    # Ties go to the earlier move, so that a uniform policy is not right every time.
    order = log_probs.argsort(dim=1, descending=True, stable=True)
    rank = (order == played).int().argmax(1)
    illegal = torch.zeros_like(rank)
    if hasattr(network, "best_guess"):
        guess = network.best_guess(batch.positions)[:, None]
        illegal = ~((legal_moves == guess) & (legal_moves != NO_MOVE)).any(1)
    columns = (torch.ones_like(rank), -log_probs.gather(1, played), rank < 1, rank < 3, illegal)
    return torch.stack([column.float().sum() for column in columns])


def _name(network: Any) -> str:
    return f"{type(network).__name__} in {type(network).__module__}"


def _kind(value: Any) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__

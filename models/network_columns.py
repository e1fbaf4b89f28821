"""The columns that an architecture names in `input_columns` and `target_columns`."""

from torch import nn

from chessexp.errors import ChessexpError
from chessexp.notation.columns.probing import check_inputs, probe_rows
from chessexp.notation.columns.rows import check_column


def input_columns(network: nn.Module) -> tuple[str, ...]:
    return _names(network, "input_columns")


def target_columns(network: nn.Module) -> tuple[str, ...]:
    return _names(network, "target_columns")


def needs_history(network: nn.Module) -> bool:
    """Tell whether it reads whole games, as `chessexp.notation.histories` lays them out."""
    return bool(getattr(network, "needs_history", False))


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

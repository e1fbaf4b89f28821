"""`model=encoder`: bidirectional over the piece list."""

from chessexp.errors import ChessexpError
from chessexp.models.bound_pieces import BoundPieceTransformer
from chessexp.models.move_factors import PieceListModel
from chessexp.models.piece_list import PieceListTransformer


class Encoder(PieceListModel):
    """Predicts from, to and promotion independently, or with the decoder's conditional head.

    With `bind_squares` the to-square is read at the piece that moves, so `head` does not apply.
    """

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        mlp_ratio: float = 2,
        dropout: float = 0.0,
        head: str = "independent",
        bind_squares: bool = False,
    ) -> None:
        if head not in ("independent", "conditional"):
            raise ChessexpError(f"model.head={head} is unknown. Use independent or conditional.")
        kind = BoundPieceTransformer if bind_squares else PieceListTransformer
        transformer = kind(width, layers, heads, mlp_ratio, dropout, causal=False)
        super().__init__(transformer, conditional=bind_squares or head == "conditional")

"""`model=decoder`: causal over the piece list."""

from chessexp.models.bound_pieces import BoundPieceTransformer
from chessexp.models.move_factors import PieceListModel
from chessexp.models.piece_list import PieceListTransformer


class Decoder(PieceListModel):
    """Predicts from, then to given from, then promotion given both."""

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        mlp_ratio: float = 2,
        dropout: float = 0.0,
        bind_squares: bool = False,
    ) -> None:
        kind = BoundPieceTransformer if bind_squares else PieceListTransformer
        transformer = kind(width, layers, heads, mlp_ratio, dropout, causal=True)
        super().__init__(transformer, conditional=True)

"""The `stockfish_match` callback."""

from typing import Any

from chessexp.training.callbacks.measuring import REPLAYS, Preset


class StockfishMatch(Preset):
    """Plays a Lichess `level`, or else `opponent`."""

    name, measure_name = "stockfish_match", "match"
    # Elo's interval is left out: it is unbounded at a clean sweep, which would ruin a chart.
    logged = ("wins", "draws", "losses", "score", "score_low", "score_high", "elo")

    def __init__(
        self,
        every_steps: int = 5000,
        level: int | None = None,
        opponent: str | None = None,
        replays: int = REPLAYS,
        **settings: Any,
    ) -> None:
        if not opponent and level is not None:
            opponent = f"stockfish:{self.whole_number('level', level, 1, 8)}"
        super().__init__(every_steps, **settings, **({"opponent": opponent} if opponent else {}))
        self.replays = self.whole_number("replays", replays, 0)

"""The `stockfish_match` callback."""

from typing import Any

from lightning.pytorch import Trainer

from chessexp.evaluation.matches.playing import MAX_GAMES, play_match
from chessexp.evaluation.pgn_export import replay_page
from chessexp.players.base import Player
from chessexp.players.loading import load_player
from chessexp.training.callbacks.playing_callback import PlayingCallback, wandb_logger

# Elo's interval is left out: it is unbounded at a clean sweep, which would ruin a chart.
SCALARS = ("wins", "draws", "losses", "score", "score_low", "score_high", "elo")
TAG_COLUMNS = ("White", "Black", "Result", "Ending")


class StockfishMatch(PlayingCallback):
    """Logs a match against a Lichess level, or against `opponent`; see `play_match`."""

    name = "stockfish_match"

    def __init__(
        self,
        every_steps: int = 5000,
        level: int = 3,
        opponent: str | None = None,
        games: int = 20,
        replays: int = 4,
    ) -> None:
        super().__init__(every_steps)
        self.opponent = str(opponent or f"stockfish:{self.whole_number('level', level, 1, 8)}")
        self.games = self.whole_number("games", games, 1, MAX_GAMES)
        self.replays = self.whole_number("replays", replays, 0)

    def check(self) -> None:
        load_player(self.opponent).close()

    def measure(self, player: Player, trainer: Trainer) -> dict[str, float | None]:
        # An engine lives for one match, so none idles through training or outlives it.
        with load_player(self.opponent) as opponent:
            match = play_match(player, opponent, self.games, pgn=self.pgn_path(trainer))
        if logger := wandb_logger(trainer):
            import wandb

            games, step = match.pgn_games(), trainer.global_step
            rows = [[*map(game.headers.get, TAG_COLUMNS), str(game)] for game in games]
            logger.log_table("match/games", [*map(str.lower, TAG_COLUMNS), "pgn"], rows, step=step)
            pages: Any = [
                wandb.Html(replay_page(game), inject=False, data_is_not_path=True)
                for game in games[: self.replays]
            ]
            if pages:
                logger.log_metrics({"match/replays": pages}, step=step)
        result = match.to_json()
        return {f"match/{name}": result[name] for name in SCALARS}

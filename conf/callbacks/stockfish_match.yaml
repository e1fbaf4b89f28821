stockfish_match:
  _target_: chessexp.training.callbacks.measuring.StockfishMatch
  every_steps: 5000  # and at the last step
  level: 3  # Lichess's, from 1 to 8
  opponent: null  # any PLAYER in place of `level`, such as minimax:2
  games: 20
  replays: 4  # games that can be replayed in W&B; the PGN in the run folder has all

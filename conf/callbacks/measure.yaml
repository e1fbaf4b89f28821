measure:
  _target_: chessexp.training.callbacks.measuring.MeasureCallback
  names: [move_matching]  # any measures that `chessexp list` shows
  every_steps: 1000  # and at the last step
  # These mean what they do under `judge`, whose other keys may be added with +.
  max_games: 100  # of the run's validation games
  by: []
  puzzles: null

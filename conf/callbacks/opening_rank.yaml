opening_rank:
  _target_: chessexp.training.callbacks.measuring.OpeningRank
  every_steps: 1000  # and at the last step
  book: null  # PGN, a prepared folder or a Polyglot .bin; null is the embedded master games
  explorer: null  # lichess or masters, in place of `book`; needs LICHESS_TOKEN
  max_games: 50000  # of `book`
  lines: 10  # popular lines besides the main one, each with both colours
  positions: 200  # the fixed set behind openings/book_top1

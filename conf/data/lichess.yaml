# A month of rated Lichess games, streamed from the official dump without saving it.
defaults:
  - default
  - _self_

month: ???  # YYYY-MM
min_elo: 2000  # a whole month is some 90 million games
source: https://database.lichess.org/standard/lichess_db_standard_rated_${.month}.pgn.zst

defaults:
  - opening_rank
  - stockfish_match

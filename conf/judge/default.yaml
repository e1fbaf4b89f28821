# How a finished run is judged. None of this changes a run's name or its training.
stages: [move_matching, openings, match, collapse] # [] judges nothing
games: null # a PGN source or prepared folder; null is the test split of the run's data
max_games: 1000 # for move matching and collapse; null is all of them
skip_plies: 10
book: null # a PGN source or prepared folder; null is the embedded master games
book_games: 20000
opening_lines: 10
opponent: stockfish:1 # any PLAYER
match_games: 40
collapse_positions: 100 # for each of ahead, level and behind
collapse_nodes: 20000
play_for: null # win, draw or loss, for a model that was conditioned on the outcome
device: cpu
seed: 0 # not the run's: every run meets the same openings and positions

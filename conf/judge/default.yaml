# How a finished run is judged. None of this changes a run's identity or its training.
stages: [move_matching, openings, match, collapse] # any measures; [] judges nothing
games: null # a PGN source or prepared folder; null is the test split of the study's data
tests: null # further tests by name, as in {club: club.pgn}, which gives club/top1
max_games: 1000 # drawn from each test, for every measure on games; null is all of them
include_trained: false # also score games from the training data
new_games: false # an init_from model with too many games to list has not trained on the tests
skip_plies: 10
by: [] # columns to slice move matching by, besides phase and rating
book: null # a PGN source, prepared folder or Polyglot .bin; null is the embedded master games
book_games: 50000 # null is all of them
opening_lines: 10
opponent: stockfish:3 # any PLAYER
match_games: 20
time_control: null # of the match, in seconds, as in 180+2; null plays without clocks
collapse_positions: 100 # for each of ahead, level and behind
collapse_nodes: 20000
puzzles: null # Lichess's puzzle CSV or an EPD suite, for the stage puzzles
max_puzzles: 1000
measures: {} # any other setting of a measure, as in +judge.measures.openings.positions=500
play_for: null # win, draw or loss, for a model that was conditioned on the outcome
device: cpu
seed: 0 # not the run's: every run gets the same openings and positions

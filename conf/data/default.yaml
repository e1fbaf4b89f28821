defaults:
  - filter: none
  - _self_

# A PGN file (plain, .zst, .bz2, .gz, .xz or .zip), a folder, a glob, an http(s) URL, - for
# standard input, Parquet rows (local or hf://datasets/OWNER/NAME), or a list of these.
# With neither a source nor a dir, the embedded sample is used.
source: null
# The folder of the prepared set, or a list or glob of prepared sets to train on together.
# null: a folder under outputs/data, named by the source and the settings.
dir: null
# A weight for each set in dir, such as [3, 1]. null: in proportion to their sizes.
mix: null
# elo: each band of the mover's rating gets an equal share of training.
balance: null
# Games to keep out of training and validation, as tests of their own.
holdout:
  after: null  # a day such as 2024-06-30; games after it are the test `later`
  players: null  # a share such as 0.05; those players' games are the test `unseen_players`

assumed_elo: null  # the rating to store for a player who has none, such as 2500 for masters

# Drop games here only to save disk space. For experiments, use data.filter.
min_elo: 0  # both players need at least this; 0 keeps unrated games too
time_controls: null  # such as [blitz, rapid] or [600+0]; null keeps all
keep_bots: false
keep_abandoned: false  # games ended as Abandoned or by a Rules infraction
max_games: null  # stop reading once this many games are kept
sample_fraction: 1.0  # keep each game with this probability
sample_seed: 0
shard_positions: 1048576  # also the most work that an interruption can cost
workers: null  # threads; null: the cores this process is allowed, up to 8

batch_size: 256  # global: ranks take slices of it
shuffle_window: 1048576
max_validation_positions: 20000

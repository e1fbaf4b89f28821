# Load-time filters. They apply to training rows only, and combine freely.
winner_only: false
loser_only: false
keep_draws: false # with winner_only or loser_only: also keep both sides of drawn games
decisive_only: false

# Bounds include their ends. A row whose value is unknown fails the bound.
min_material: null # the mover's pawns ahead, at 9/5/3/3/1
max_material: null
min_elo: null # the mover's
max_elo: null
min_ply: null # a game's first move is ply 0
max_ply: null
min_clock: null # the mover's seconds left
player: null # the mover: a name or a list of names
time_control: null # a speed such as blitz, a control such as 180+2, or a list
where: null # any columns, as in {pieces: {max: 10}, phase: [endgame]}; see `chessexp list`

max_duplicates: null # keep at most this many rows of one position

# A random subset of what the filters above keep.
subset_size: null # in positions
same_size_as: null # a preset's name, such as winner_only, or a mapping of the keys above
subset_unit: positions # or games
subset_seed: null # null follows the run's seed

# Every move but the loser's.
defaults: [none, _self_]

winner_only: true
keep_draws: true

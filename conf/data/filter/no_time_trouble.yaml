# Leave out moves made with under 30 seconds left.
defaults: [none, _self_]

min_clock: 30

# The moves of the side that went on to win.
defaults: [none, _self_]

winner_only: true

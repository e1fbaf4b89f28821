# The moves of the side that went on to lose.
defaults: [none, _self_]

loser_only: true

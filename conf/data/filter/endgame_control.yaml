# The control for endgame_only: as many positions, drawn from all moves.
defaults: [none, _self_]

same_size_as: endgame_only

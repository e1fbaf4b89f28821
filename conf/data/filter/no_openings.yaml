# Leave out the first five moves of each side.
defaults: [none, _self_]

min_ply: 10

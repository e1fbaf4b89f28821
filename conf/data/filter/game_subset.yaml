# A fixed number of positions from whole games, for repeating data against fresh data.
defaults: [none, _self_]

subset_size: 100000
subset_unit: games

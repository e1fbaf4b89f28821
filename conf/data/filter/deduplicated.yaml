# One move from each distinct position.
defaults: [none, _self_]

max_duplicates: 1

# Leave out positions where the mover is a minor piece or more behind.
defaults: [none, _self_]

min_material: -2

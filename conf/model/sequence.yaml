name: sequence
width: ${size.width}
layers: ${size.layers}
heads: ${size.heads}
mlp_ratio: 2
dropout: 0.0

# Input dropout: the share of training games without each input, so that it is optional.
hide_ratings: 0.2
hide_time_control: 0.2

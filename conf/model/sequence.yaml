name: sequence
width: ${size.width}
layers: ${size.layers}
heads: ${size.heads}
mlp_ratio: 2
dropout: 0.0

# Shares of training games in which an input is hidden, so that the model can do without it.
hide_ratings: 0.2
hide_time_control: 0.2

name: decoder
width: ${size.width}
layers: ${size.layers}
heads: ${size.heads}
mlp_ratio: 2
dropout: 0.0
bind_squares: false  # one token for each piece on its square, which predicts its move

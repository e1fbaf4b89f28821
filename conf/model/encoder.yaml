name: encoder
width: ${size.width}
layers: ${size.layers}
heads: ${size.heads}
mlp_ratio: 2
dropout: 0.0
head: independent  # or conditional, the decoder's: to given from, promotion given both
bind_squares: false  # one token for each piece on its square, which predicts its move; replaces head

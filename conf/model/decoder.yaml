name: decoder
width: ${size.width}
layers: ${size.layers}
heads: ${size.heads}
mlp_ratio: 2
dropout: 0.0

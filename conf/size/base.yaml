width: 256
layers: 9
heads: 8

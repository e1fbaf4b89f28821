width: 96
layers: 4
heads: 4

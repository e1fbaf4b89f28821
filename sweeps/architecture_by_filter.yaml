description: Does the architecture matter, and does it change what training on winners is worth?
settings:
  optim: adamw
  budget.positions: 1000000
grid:
  model: [encoder, decoder, squares]
  data/filter: [none, winner_only]

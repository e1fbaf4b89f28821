description: Does the architecture matter, and does it change what training on winners is worth?
settings:
  budget.positions: 1000000
grid:
  model: [encoder, decoder]
  data/filter: [none, winner_only]

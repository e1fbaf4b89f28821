description: Do more passes over the same games help?
settings:
  model: squares
  optim: muon
grid:
  budget.epochs: [1, 2, 4]

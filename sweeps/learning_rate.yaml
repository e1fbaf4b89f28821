description: Which peak learning rate is best?
settings:
  budget.positions: 1000000
grid:
  optim.lr: [1e-3, 2e-3, 4e-3, 8e-3, 1.6e-2]
baseline:
  optim.lr: 4e-3

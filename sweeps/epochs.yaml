description: Do more passes over the same games help?
grid:
  budget.epochs: [1, 2, 4]

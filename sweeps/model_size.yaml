description: What does a larger model gain from the same positions?
settings:
  budget.positions: 1000000
grid:
  size: [tiny, small, base]

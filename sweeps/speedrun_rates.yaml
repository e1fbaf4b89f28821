# Give data.dir.
description: Which batch size and learning rate suit the speedrun at each width?
settings:
  experiment: speedrun
  optim.decay_fraction: 0.7
  budget.positions: 160000
  judge.stages: []
  data.filter.min_ply: null # validation counts the first plies too
grid:
  size.width: [96, 64]
search:
  trials: 4
  space:
    optim.lr: {low: 1.5e-3, high: 8.0e-3, log: true}
    data.batch_size: [64, 128, 256]

# Give data.dir. The budgets make every arm take about as long on a CPU.
description: Which changes to the speedrun's recipe match more moves in the same time?
settings:
  experiment: speedrun
  data.batch_size: 128
  optim.lr: 4e-3
  optim.decay_fraction: 0.7
  budget.positions: 160000
  judge.stages: []
arms:
  recipe: {}
  no lookahead: {model.lookahead: false, budget.positions: 200000}
  narrower: {size.width: 64, budget.positions: 240000}
  averaged weights:
    optim.decay_fraction: 0.2
    +callbacks.average: {_target_: lightning.pytorch.callbacks.EMAWeightAveraging, decay: 0.99}
baseline: recipe

settings:
  model: squares
  optim: muon
  size: {width: 8, layers: 1, heads: 2}
  data: {batch_size: 16, max_validation_positions: 101}
  logger: csv
  trainer: {max_steps: 20, accelerator: cpu, precision: 32-true, val_check_interval: 10}
  checkpoint.every_steps: 10
  judge: {stages: [move_matching], max_games: 3}
grid:
  model.ratings: [true, false]
seeds: [1]

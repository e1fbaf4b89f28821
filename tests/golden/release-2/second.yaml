settings:
  model: squares
  optim: muon
  size: {width: 8, layers: 1, heads: 2}
  data: {batch_size: 16, max_validation_positions: 60}
  logger: csv
  trainer: {max_steps: 6, accelerator: cpu, precision: 32-true}
  judge: {stages: [move_matching, match], max_games: 3, match_games: 2, opponent: random}
grid:
  model.ratings: [true, false]
seeds: [1]

description: Which learning rate suits each architecture of the first_questions study?
settings:
  optim: muon
  size: tiny
  size.heads: 2
  data.batch_size: 128
  data.max_validation_positions: 5000
  budget.positions: 51200
  judge.stages: [] # chosen on the final training loss, which is of positions never seen before
arms:
  encoder: {model: encoder}
  conditional head: {model: encoder, model.head: conditional}
  decoder: {model: decoder}
  board alone:
    model: squares
    model.outcome_conditioning: false
    model.outcome_weight: 0
    model.history: 0
    model.ratings: false
    model.attack_inputs: false
    model.attack_bias: false
    model.move_inspector: false
  squares: {model: squares, model.outcome_conditioning: false, model.outcome_weight: 0}
grid:
  optim.lr: [3e-3, 6e-3, 1.2e-2]

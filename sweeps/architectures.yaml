description: Which architecture learns people's moves best?
settings:
  optim: muon
  optim.lr: 6e-3 # from first_questions_rates
  size: tiny
  size.heads: 2
  trainer.compile: true
  data.batch_size: 256
  data.max_validation_positions: 8000
  trainer.val_check_interval: 500
  budget.positions: 1024000
  judge.stages: [move_matching]
  judge.max_games: 300
arms:
  encoder: {model: encoder}
  decoder: {model: decoder}
  bound encoder: {model: encoder, model.bind_squares: true}
  bound decoder: {model: decoder, model.bind_squares: true}
  sequence: {model: sequence, trainer.compile: false} # compiling would take longer than the run
  squares: {model: squares}
baseline: encoder
primary: top1

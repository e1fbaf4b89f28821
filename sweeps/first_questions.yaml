# Primary measures, named before the runs: top1 for the architecture and the length, and
# loss_behind for the data. The others are secondary.
description: Would a decoder, winner-only data or more epochs improve on the baseline?
settings:
  model: squares
  optim: muon
  optim.lr: 6e-3 # from first_questions_rates
  size: tiny
  size.heads: 2
  data.batch_size: 128
  data.max_validation_positions: 1000
  budget.positions: 51200
  judge.max_games: 300
  judge.book_games: 5000
  judge.opponent: stockfish:3
  judge.match_games: 20
  judge.collapse_positions: 300
  judge.collapse_nodes: 10000
arms:
  # Architecture. The two in the middle each change one thing in the arm above.
  encoder: {model: encoder}
  conditional head: {model: encoder, model.head: conditional}
  decoder: {model: decoder}
  board alone:
    <<: &plain # nothing learns from the result, so that a filter changes only the moves
      model.outcome_conditioning: false
      model.outcome_weight: 0
      trainer.compile: true
    model.history: 0
    model.ratings: false
    model.attack_inputs: false
    model.attack_bias: false
    model.move_inspector: false
  squares: *plain

  # Data.
  winner only: {<<: *plain, data/filter: winner_only}
  decisive games: {<<: *plain, data/filter: decisive_control}
  play for a win: {<<: *plain, model.outcome_conditioning: true, judge.play_for: win}

  # Length: three times the budget, on new positions or as three passes over the same ones.
  3x fresh: {<<: *plain, budget.positions: 153600}
  3x repeated:
    <<: *plain
    budget.positions: 153600
    data.filter.subset_size: 51200
baseline: squares

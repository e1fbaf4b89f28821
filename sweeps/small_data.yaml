# Give data.source, and judge.games: these sets have too few test games of their own.
# Primary measures, named before the runs: loss_behind for the filters, top1 for the passes.
description: When games are scarce, what do a filter and more passes do?
settings:
  model: squares
  model.move_inspector: false # for speed
  model.outcome_conditioning: false # nothing learns from the result, so a filter changes only the moves
  model.outcome_weight: 0
  size.width: 48
  size.layers: 2
  size.heads: 1
  optim: muon
  optim.lr: 6e-3 # from first_questions_rates
  trainer.compile: true
  trainer.val_check_interval: 500
  data.max_games: 3000 # about 256,000 training positions
  data.batch_size: 256
  data.max_validation_positions: 4000
  budget.positions: 1024000
  judge.stages: [move_matching, collapse]
  judge.max_games: 300
  judge.collapse_positions: 1000
  judge.collapse_nodes: 10000
arms:
  # Filters. All moves make four passes; what a filter keeps makes more.
  all moves: {}
  winner only: {data/filter: winner_only}
  random control: {data/filter: random_control}
  play for a win: {model.outcome_conditioning: true, judge.play_for: win}

  # The same budget as one pass over four times the games, or as 16 over a quarter.
  fresh games: {data.max_games: 13000}
  16 passes: &quarter {data/filter: game_subset, data.filter.subset_size: 64000}
  # The same quarter, with fewer passes.
  4 passes: {<<: *quarter, budget.positions: 256000}
  1 pass: {<<: *quarter, budget.positions: 64000}
baseline: all moves
primary: top1

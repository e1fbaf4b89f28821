# Give data.dir, and judge.puzzles. The primary measure was named before the runs.
description: Does lookahead, or winner-only data, stop a model from giving its pieces away?
settings:
  model: squares
  size: tiny
  size.heads: 2
  model.outcome_conditioning: false # nothing learns from the result, so a filter changes only the moves
  model.outcome_weight: 0
  trainer.compile: true
  trainer.val_check_interval: 1000
  data.max_validation_positions: 10000
  budget.positions: 1024000
  checkpoint.keep: 3 # with lookahead, step 3,000 has taken as long as a whole run without
  judge.stages: [move_matching, collapse, puzzles, match]
  judge.max_games: 300
  judge.collapse_positions: 1000
  judge.collapse_nodes: 10000
  judge.max_puzzles: 2000
  judge.match_games: 100
grid:
  model.lookahead: [false, true]
  # random_control keeps as many positions as winner_only, drawn from all moves.
  data/filter: [random_control, winner_only]
primary: loss_behind
references:
  pretrained: pretrained:3

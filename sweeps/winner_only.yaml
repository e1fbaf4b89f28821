description: Is it the winners' moves that help or hurt, or only having fewer positions?
settings:
  budget.positions: 1000000
grid:
  # random_control keeps as many positions as winner_only, drawn from all moves.
  data/filter: [random_control, winner_only]

# Positions with at most six pieces besides kings and pawns.
defaults: [none, _self_]

where:
  phase: [endgame]

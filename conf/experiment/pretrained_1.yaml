# @package _global_
# The first shipped model, pretrained:1. docs/model-card.md says where the two files come from.
defaults:
  - override /model: squares
  - override /optim: muon

data:
  source: [games/masters.pgn.bz2, games/lichess-rapid.pgn.zst]
  batch_size: 256
  max_validation_positions: 10000

# Sized for a CPU, where more positions beat more parameters.
size:
  width: 96
  layers: 4
  heads: 2
budget:
  positions: 7_680_000
optim:
  lr: 4.0e-3
trainer:
  compile: true

store_half: true
run:
  study: pretrained

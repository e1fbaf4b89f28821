# @package _global_
# From random weights to Maia-1900's top-1 on strong games, in the least CPU time: docs/speed.md.
defaults:
  - override /model: squares
  - override /size: small
  - override /optim: muon

size:
  heads: 2
model:
  lookahead: true
  # Only the move counts, and every test game has its history.
  outcome_conditioning: false
  outcome_weight: 0
  hide_history: 0
  hide_ratings: 0
data:
  filter:
    min_ply: 6
budget:
  positions: 1_664_000
optim:
  lr: 3.5e-3
  decay_fraction: 0.85
trainer:
  accelerator: cpu
  threads: 1
  compile: true
  val_check_interval: 100_000  # only at the end
checkpoint:
  monitor: null
run:
  study: speedrun

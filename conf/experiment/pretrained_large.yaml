# @package _global_
# 4.8M parameters with lookahead, for one GPU. docs/model-card.md says how to prepare the four sets.
defaults:
  - override /model: squares
  - override /size: base
  - override /optim: muon

size:
  layers: 8
model:
  lookahead: true
  clock: true
  think_weight: 0.15
  outcome_weight: 0.15
  hide_outcome: 0.8
  hide_clock: 0.25  # no master's game has a time control, and its absence must not mean a master

data:
  dir: [shards/masters-2500, shards/modern, shards/clocked, shards/early-1]
  mix: [110, 52, 8.6, 50]  # nearly all of the first three sets, and most of the last
  batch_size: 2048
  shuffle_window: 4_194_304
budget:
  positions: 51_200_000
optim:
  lr: 2.0e-3
  weight_decay: 0.1
  warmup_steps: 300
  decay_fraction: 0.8
trainer:
  compile: true
  val_check_interval: 5000
checkpoint:
  every_steps: 5000
  monitor: null

calibrate_forecast: true
store_half: true
run:
  study: pretrained

# @package _global_
# The first stage of pretrained:4: one pass over all four sets, which docs/model-card.md lists.
defaults:
  - override /model: squares
  - override /size: base
  - override /optim: muon

model:
  lookahead: true
  clock: true
  think_weight: 0.15
  outcome_weight: 0.15
  hide_outcome: 0.8
  hide_clock: 0.25  # no master's game has a time control, and its absence must not mean a master

data:
  dir: [shards/masters-2500, shards/modern, shards/clocked, shards/early]
  batch_size: 2048
  shuffle_window: 4_194_304
optim:
  lr: 2.0e-3
  weight_decay: 0.1
  warmup_steps: 300
  decay_fraction: 0.05  # the second stage goes on from a high rate
trainer:
  accelerator: gpu
  compile: true
  val_check_interval: 4000
checkpoint:
  every_steps: 4000

run:
  study: pretrained
hydra:
  run:
    dir: outputs/pretrained/start-4

# @package _global_
# The fourth shipped model, pretrained:4. docs/model-card.md says how to prepare the four sets.
defaults:
  - override /model: squares
  - override /optim: muon

seed: 4  # a different data order from those that the starting weights saw
init_from: pretrained:3
size: {width: 96, layers: 6, heads: 2}  # as in that file
model:
  lookahead: true
  clock: true
  think_weight: 0.15

data:
  dir: [shards/masters-2500, shards/modern, shards/clocked, shards/early-1]
  mix: [48, 37, 5, 10]
  batch_size: 512
  shuffle_window: 4_194_304  # the shares of the sets vary from one window to the next, less in large ones
budget:
  positions: 20_480_000
optim:
  lr: 2.0e-3
  decay_fraction: 0.75
trainer:
  compile: true
  accumulate_grad_batches: 4  # with two processes, micro-batches that fit the CPU cache
  val_check_interval: 2000
checkpoint:
  monitor: null

calibrate_forecast: true
store_half: true
run:
  study: pretrained

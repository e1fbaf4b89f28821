# @package _global_
# The third shipped model, pretrained:3. docs/model-card.md says how to prepare the four sets.
defaults:
  - override /model: squares
  - override /optim: muon

seed: 3  # a different data order from the one that the starting weights saw
init_from: pretrained:2
add_layers: 2
size: {width: 96, layers: 6, heads: 2}  # as in that file, with the new layers
model:
  clock: true
  think_weight: 0.15

data:
  dir: [shards/masters, shards/rapid, shards/clocked, shards/early]
  mix: [70, 20, 5, 5]
  batch_size: 512
  max_validation_positions: 5000
budget:
  positions: 4_096_000
optim:
  lr: 3.0e-3
  decay_fraction: 0.9
trainer:
  compile: true
  accumulate_grad_batches: 4  # with two processes, micro-batches that fit the CPU cache
  val_check_interval: 2000

calibrate_forecast: true
store_half: true
run:
  study: pretrained

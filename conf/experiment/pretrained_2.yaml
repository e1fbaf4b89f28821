# @package _global_
# The second shipped model, pretrained:2. docs/model-card.md says how to prepare the four sets.
defaults:
  - override /model: squares
  - override /optim: muon

init_from: pretrained:1
size: {width: 96, layers: 4, heads: 2}  # as in that file
model:
  clock: true
  think_weight: 0.15

data:
  dir: [shards/masters, shards/rapid, shards/clocked, shards/early]
  mix: [30, 35, 22, 13]
  batch_size: 256
  max_validation_positions: 5000
budget:
  positions: 1_126_400
optim:
  lr: 1.0e-3  # a quarter of the rate that the first weights were trained at
  decay_fraction: 0.9
trainer:
  compile: true
  accumulate_grad_batches: 4  # micro-batches that fit the CPU cache
  val_check_interval: 1100

store_half: true
run:
  study: pretrained

# @package _global_
# The recipe of pretrained:1 at 5M parameters, for one GPU.
defaults:
  - override /model: squares
  - override /size: base
  - override /optim: muon

data:
  source: [games/masters.pgn.bz2, games/lichess-rapid.pgn.zst]
  batch_size: 2048
budget:
  positions: 22_500_000
optim:
  lr: 2.0e-3
trainer:
  accelerator: gpu
  compile: true
  accumulate_grad_batches: 4 # to fit 8 GiB; with 24 GiB or more, 1 is faster

store_half: true
run:
  study: pretrained

# @package _global_
# What `chessexp demo` trains: about a minute and a half on two cores.
defaults:
  - override /model: squares
  - override /size: tiny
  - override /optim: muon

data:
  min_elo: 0
  batch_size: 128
  max_validation_positions: 2000
budget:
  positions: 64_000
optim:
  lr: 6.0e-3
logger:
  mode: offline
run:
  study: demo

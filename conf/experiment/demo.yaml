# @package _global_
# What `chessexp demo` trains. It is sized for two CPU cores.
defaults:
  - override /model: squares
  - override /size: tiny
  - override /optim: muon

size:
  heads: 2
data:
  batch_size: 128
  max_validation_positions: 1000
budget:
  positions: 51_200
optim:
  lr: 6.0e-3
logger:
  mode: offline
run:
  study: demo

# @package _global_
# The baseline: an encoder over the piece list, which
# predicts from, to and promotion independently, on every move of games over 2000.
# For a full-size run, add `data=lichess data.month=2024-01 data.max_games=300000`.
defaults:
  - override /model: encoder
  - override /optim: adamw

model:
  head: independent
data:
  min_elo: 2000

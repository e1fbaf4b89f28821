# @package _global_
# The set-up that this project set out to improve on: an encoder over the piece list, which
# predicts from, to and promotion independently, on every move of games over 2000.
# Add `data=lichess data.month=2024-01 data.max_games=300000` for data like its own.
defaults:
  - override /model: encoder

model:
  head: independent
data:
  min_elo: 2000

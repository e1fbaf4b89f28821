# @package _global_
# The fourth shipped model, pretrained:4. Run experiment=pretrained_4_start first.
defaults:
  - pretrained_4_start

seed: 2
init_from: outputs/pretrained/start-4
data:
  mix: [110, 52, 8.6, 20]  # nearly all of the first three sets, and an eighth of the games of 2013
budget:
  positions: 40_960_000
optim:
  lr: 1.5e-3
  decay_fraction: 0.95

calibrate_forecast: true
store_half: true
hydra:
  run:
    dir: outputs/pretrained/version-4

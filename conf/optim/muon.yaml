# Muon for the hidden matrices, AdamW for every other weight.
defaults:
  - adamw
  - _self_

name: muon
lr: 4.0e-3
momentum: 0.95

# @package _global_
# The recipe of the model that `pretrained` names.
defaults:
  - pretrained_4

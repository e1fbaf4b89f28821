# The default. docs/study.md measures what lookahead gains.
defaults:
  - squares
  - _self_

lookahead: true

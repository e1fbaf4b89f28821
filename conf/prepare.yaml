defaults:
  - _self_
  - data: default
  - override hydra/output: chessexp
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

run:
  study: prepare # with -m, the folder under outputs/ that holds the jobs' logs
  name: null

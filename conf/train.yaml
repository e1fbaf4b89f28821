defaults:
  - _self_
  - data: default
  - size: tiny
  - model: squares_lookahead
  - optim: muon
  - trainer: default
  - logger: wandb
  - callbacks: none
  - judge: default
  - experiment: null # last, so that it can change anything above
  - override hydra/output: chessexp
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 1

# The length of the run, and so of its schedule. trainer.max_steps overrides both.
budget:
  epochs: 1 # passes over the positions that the filter keeps
  positions: null # when set, it is used instead

init_from: null # to fine-tune: a run folder, a model file, pretrained[:VERSION] or hf:OWNER/NAME
add_layers: 0 # with init_from: this many new layers on top of the trained ones
ckpt_path: null # a checkpoint to continue from, with its optimiser and its step

checkpoint:
  every_steps: 500
  keep: 2
  monitor: val/loss # chooses best.safetensors; null keeps none
  mode: null # min or max; null is the metric's own direction

store_half: false # 16-bit weights in model.safetensors
calibrate_forecast: false # at the end, calibrate the win/draw/loss head on validation games

run:
  study: train # the W&B group, and the folder under outputs/
  name: null # null is the architecture's name; a sweep names runs by what differs
  reuse: false # reuse a run that was trained before an edit to the code
  fresh: false # start a new run, even if this one exists

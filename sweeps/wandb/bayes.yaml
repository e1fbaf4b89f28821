# A Bayesian search run by W&B's server:
#   wandb sweep sweeps/wandb/bayes.yaml, then wandb agent SWEEP_ID on each machine.
# Parameters must be numbers, booleans or single words: the agent writes them with Python's str.
project: chessexp
method: bayes
run_cap: 30
metric:
  name: val/loss
  goal: minimize
command:
  - chessexp
  - train
  - budget.positions=1000000
  - run.study=bayes
  - ${args_no_hyphens}
parameters:
  optim.lr:
    distribution: log_uniform_values
    min: 0.0005
    max: 0.03
  optim.weight_decay:
    distribution: log_uniform_values
    min: 0.001
    max: 0.3
  data.batch_size:
    values: [128, 256, 512]

# metrics.csv alone.
defaults: [wandb, _self_]

mode: disabled

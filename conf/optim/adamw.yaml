name: adamw
lr: 3.0e-3  # with init_from, a tenth of it, unless you or an experiment set it
weight_decay: 0.05
beta1: 0.9
beta2: 0.95
warmup_steps: 100  # or a tenth of the run, if that is less
decay_fraction: 0.7  # the rate falls linearly to zero over this last share of the run
clip_norm: 1.0
scheduler: null  # a _target_, in place of the warm-up and decay above

# @package hydra
run:
  dir: auto # outputs/STUDY/NAME-HASH, so that the same command continues the same run
sweep:
  dir: outputs/${run.study}
  subdir: ""
output_subdir: null # the run folder has the resolved config.yaml instead

# metrics.csv, and TensorBoard's events in the run folder.
defaults: [csv, _self_]

tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  name: tensorboard
  version: "" # one folder, however often the run resumes
  default_hp_metric: false

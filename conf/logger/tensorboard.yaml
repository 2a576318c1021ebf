tensorboard:
  _target_: varicast.training.loggers.SweepTensorBoardLogger
  save_dir: ${hydra:runtime.output_dir}

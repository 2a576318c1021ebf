wandb:
  _target_: pytorch_lightning.loggers.WandbLogger
  save_dir: ${hydra:runtime.output_dir}
  project: varicast
  group: ${name}
  name: null  # the run's folder
  offline: false

# Keep Lightning's own checkpoints of the three best epochs.
checkpoints:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  dirpath: ${hydra:runtime.output_dir}/checkpoints
  monitor: val/${early_stopping.monitor}
  save_top_k: 3

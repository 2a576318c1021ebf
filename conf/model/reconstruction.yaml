# @package _global_
# For experiment=frequencies. It is scored on its own input, so pred_len follows seq_len.
model:
  _target_: varicast.models.reconstruction.Reconstruction
  n_freq: 8
  frequencies: learned

seq_len: 96
pred_len: ${seq_len}
optimizer:
  lr: 1e-3
  schedule: constant
early_stopping:
  patience: null
trainer:
  num_sanity_val_steps: -1  # the starting frequencies are a candidate too

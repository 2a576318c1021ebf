# @package _global_
# The authors' published settings.
seq_len: 104
model:
  patch_len: 24
  stride: 2
batch_size: 16
early_stopping:
  patience: null
optimizer:
  schedule: constant
  lr: 2.5e-3

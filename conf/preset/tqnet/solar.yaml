# @package _global_
# The authors' published settings.
model:
  dropout: 0.0
  use_norm: false
batch_size: 64
optimizer:
  lr: 3e-3

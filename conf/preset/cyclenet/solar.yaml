# @package _global_
# The authors' published settings.
model:
  use_norm: false
batch_size: 64
optimizer:
  lr: 0.01

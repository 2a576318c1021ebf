# @package _global_
# The authors' published settings.
optimizer:
  lr: 1e-3
batch_size: 16
model:
  dropout: 0.0

# @package _global_
# The authors' published settings.
model:
  cycle: 168
  dropout: 0.0
batch_size: 16
optimizer:
  lr: 3e-3

# @package _global_
# The authors' published settings.
model:
  cycle: 168
batch_size: 64
optimizer:
  lr: 2e-3

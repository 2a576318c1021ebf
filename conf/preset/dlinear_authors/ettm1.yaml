# @package _global_
# The authors' published settings.
optimizer:
  lr: 1e-4
batch_size: 8

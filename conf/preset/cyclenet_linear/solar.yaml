# @package _global_
# The authors' published settings.
model:
  use_norm: false
batch_size: 64

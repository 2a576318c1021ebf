# @package _global_
# The authors' published settings.
model:
  e_layers: 3
  d_model: 32
  d_ff: 64
batch_size: 8

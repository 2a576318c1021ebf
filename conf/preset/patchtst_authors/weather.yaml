# @package _global_
# The authors' published settings.
model:
  d_model: 128
  d_ff: 256
  n_heads: 16
  dropout: 0.2

# @package _global_
# Small enough for a first look.
model:
  d_model: 32
  n_heads: 2
  d_ff: 64
  dropout: 0.0
optimizer:
  lr: 1e-3

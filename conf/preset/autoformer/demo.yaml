# @package _global_
# Small enough for a first look.
model:
  d_model: 32
  d_ff: 64
optimizer:
  lr: 1e-3

# @package _global_
# Small enough for a first look.
model:
  d_model: 16
  d_ff: 8
optimizer:
  lr: 1e-3

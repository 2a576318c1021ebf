# @package _global_
# Small enough for a first look.
model:
  d_model: 32
  d_ff: 16
batch_size: 32
optimizer:
  lr: 0.01

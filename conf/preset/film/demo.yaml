# @package _global_
# Small enough for a first look.
model:
  order: 32
optimizer:
  lr: 1e-3

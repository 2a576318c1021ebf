# @package _global_
# Small enough for a first look.
model:
  d_model: 64
min_epoch_steps: 1

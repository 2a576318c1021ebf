# @package _global_
# The settings of the Time-Series-Library (THUML).
model:
  n_heads: 2
batch_size: 4

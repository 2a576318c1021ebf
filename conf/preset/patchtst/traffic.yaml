# @package _global_
# The settings of the Time-Series-Library (THUML).
batch_size: 4
model:
  d_ff: 512

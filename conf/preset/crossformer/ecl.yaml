# @package _global_
# The settings of the Time-Series-Library (THUML).
model:
  d_model: 256
  d_ff: 512
batch_size: 16

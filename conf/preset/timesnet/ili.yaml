# @package _global_
# The settings of the Time-Series-Library (THUML).
seq_len: 36
model:
  d_model: 768
  d_ff: 768

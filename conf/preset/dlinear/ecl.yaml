# @package _global_
# The settings of the Time-Series-Library (THUML).
optimizer:
  lr: 1e-4

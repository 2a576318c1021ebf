# @package _global_
# The settings of the Time-Series-Library (THUML).
model:
  factor: 1

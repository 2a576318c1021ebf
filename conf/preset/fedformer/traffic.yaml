# @package _global_
# The settings of the Time-Series-Library (THUML).
trainer:
  max_epochs: 3

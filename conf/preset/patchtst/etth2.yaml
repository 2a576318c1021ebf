# @package _global_
# The settings of the Time-Series-Library (THUML).
model:
  e_layers: 3
  n_heads: 4

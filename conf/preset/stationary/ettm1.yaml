# @package _global_
# The settings of the Time-Series-Library (THUML).
model:
  projector_width: 16
  projector_layers: 4

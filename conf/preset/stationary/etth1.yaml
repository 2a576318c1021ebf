# @package _global_
# The settings of the Time-Series-Library (THUML).
model:
  projector_width: 256
  d_model: 128

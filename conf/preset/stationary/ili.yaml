# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h48: {projector_width: 16}
  h60: {projector_width: 8}
seq_len: 36
model:
  projector_width: ${oc.select:by_horizon.h${pred_len}.projector_width,32}

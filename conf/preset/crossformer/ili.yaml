# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h24: {dropout: 0.6}
seq_len: 36
model:
  d_model: 768
  d_ff: 768
  dropout: ${oc.select:by_horizon.h${pred_len}.dropout,0.1}

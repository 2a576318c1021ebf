# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h336: {seq_len: 720}
  h720: {seq_len: 720}
seq_len: ${oc.select:by_horizon.h${pred_len}.seq_len,384}

# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h96: {n_heads: 2}
  h720: {n_heads: 16}
model:
  e_layers: 1
  n_heads: ${oc.select:by_horizon.h${pred_len}.n_heads,8}

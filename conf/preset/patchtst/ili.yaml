# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h24: {d_model: 1024}
  h60: {n_heads: 16}
seq_len: 36
model:
  e_layers: 4
  n_heads: ${oc.select:by_horizon.h${pred_len}.n_heads,4}
  d_model: ${oc.select:by_horizon.h${pred_len}.d_model,2048}

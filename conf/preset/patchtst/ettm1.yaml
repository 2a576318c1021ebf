# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h96: {batch_size: 32}
  h192: {e_layers: 3}
  h336: {n_heads: 4}
  h720: {e_layers: 3, n_heads: 4}
model:
  e_layers: ${oc.select:by_horizon.h${pred_len}.e_layers,1}
  n_heads: ${oc.select:by_horizon.h${pred_len}.n_heads,2}
batch_size: ${oc.select:by_horizon.h${pred_len}.batch_size,128}

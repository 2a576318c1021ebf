# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h96: {n_heads: 16}
  h192: {n_heads: 2, batch_size: 128}
  h336: {e_layers: 1}
  h720: {batch_size: 128}
model:
  e_layers: ${oc.select:by_horizon.h${pred_len}.e_layers,3}
  n_heads: ${oc.select:by_horizon.h${pred_len}.n_heads,4}
batch_size: ${oc.select:by_horizon.h${pred_len}.batch_size,32}

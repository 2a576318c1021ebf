# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h192: {n_heads: 16}
  h336: {batch_size: 128}
  h720: {batch_size: 128}
model:
  n_heads: ${oc.select:by_horizon.h${pred_len}.n_heads,4}
trainer:
  max_epochs: 3
batch_size: ${oc.select:by_horizon.h${pred_len}.batch_size,32}

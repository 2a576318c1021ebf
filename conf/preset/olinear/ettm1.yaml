# @package _global_
# The authors' published settings.
by_horizon:
  h720: {dropout: 0.2}
model:
  dropout: ${oc.select:by_horizon.h${pred_len}.dropout,0.1}
optimizer:
  lr: 1e-4

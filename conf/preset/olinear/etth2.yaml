# @package _global_
# The authors' published settings.
by_horizon:
  h720: {dropout: 0.3}
model:
  e_layers: 3
  dropout: ${oc.select:by_horizon.h${pred_len}.dropout,0.2}
optimizer:
  lr: 2e-4

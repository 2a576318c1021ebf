# @package _global_
# The authors' published settings.
by_horizon:
  h336: {lr: 0.01}
  h720: {lr: 0.01}
optimizer:
  lr: ${oc.select:by_horizon.h${pred_len}.lr,1e-3}

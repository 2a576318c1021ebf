# @package _global_
# The authors' published settings.
by_horizon:
  h720: {lr: 1e-4}
optimizer:
  lr: ${oc.select:by_horizon.h${pred_len}.lr,5e-4}

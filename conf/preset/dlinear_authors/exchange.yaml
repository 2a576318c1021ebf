# @package _global_
# The authors' published settings.
by_horizon:
  h336: {batch_size: 32}
  h720: {batch_size: 32}
optimizer:
  lr: 5e-4
batch_size: ${oc.select:by_horizon.h${pred_len}.batch_size,8}

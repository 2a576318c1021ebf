# @package _global_
# The authors' published settings.
by_horizon:
  h192: {d_ff: 256}
  h336: {d_ff: 1024}
  h720: {d_ff: 512}
model:
  d_ff: ${oc.select:by_horizon.h${pred_len}.d_ff,2048}
batch_size: 4

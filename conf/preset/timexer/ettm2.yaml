# @package _global_
# The authors' published settings.
by_horizon:
  h192: {d_ff: 1024, batch_size: 16}
  h336: {d_model: 512, d_ff: 1024}
  h720: {d_model: 512}
model:
  d_model: ${oc.select:by_horizon.h${pred_len}.d_model,256}
  d_ff: ${oc.select:by_horizon.h${pred_len}.d_ff,2048}
batch_size: ${oc.select:by_horizon.h${pred_len}.batch_size,32}

# @package _global_
# The authors' published settings.
by_horizon:
  h192: {e_layers: 2, d_model: 128}
  h336: {d_model: 512, d_ff: 1024, batch_size: 16}
  h720: {d_ff: 1024, batch_size: 16}
model:
  e_layers: ${oc.select:by_horizon.h${pred_len}.e_layers,1}
  d_model: ${oc.select:by_horizon.h${pred_len}.d_model,256}
  d_ff: ${oc.select:by_horizon.h${pred_len}.d_ff,2048}
batch_size: ${oc.select:by_horizon.h${pred_len}.batch_size,4}

# @package _global_
# The authors' published settings.
by_horizon:
  h192: {batch_size: 32}
  h336: {e_layers: 2, d_model: 512, batch_size: 4}
  h720: {e_layers: 2}
model:
  e_layers: ${oc.select:by_horizon.h${pred_len}.e_layers,1}
  d_model: ${oc.select:by_horizon.h${pred_len}.d_model,256}
  d_ff: 1024
batch_size: ${oc.select:by_horizon.h${pred_len}.batch_size,16}

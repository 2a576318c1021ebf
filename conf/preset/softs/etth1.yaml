# @package _global_
# The authors' published settings.
by_horizon:
  h336: {d_ff: 512}
  h720: {d_ff: 512}
model:
  e_layers: 1
  d_model: 256
  d_core: 256
  d_ff: ${oc.select:by_horizon.h${pred_len}.d_ff,256}

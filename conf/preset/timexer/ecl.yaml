# @package _global_
# The authors' published settings.
by_horizon:
  h96: {d_ff: 512}
  h192: {e_layers: 3}
  h720: {e_layers: 3}
model:
  e_layers: ${oc.select:by_horizon.h${pred_len}.e_layers,4}
  d_model: 512
  d_ff: ${oc.select:by_horizon.h${pred_len}.d_ff,2048}
batch_size: 4

# @package _global_
# The authors' published settings.
by_horizon:
  h336: {e_layers: 2}
  h720: {e_layers: 2}
model:
  e_layers: ${oc.select:by_horizon.h${pred_len}.e_layers,3}
  d_model: 512
  d_ff: 512
batch_size: 16
optimizer:
  lr: 1e-3

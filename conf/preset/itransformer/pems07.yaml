# @package _global_
# Published with iTransformer (Liu et al., ICLR 2024).
by_horizon:
  h48: {e_layers: 4, batch_size: 16}
  h96: {e_layers: 4, batch_size: 16}
model:
  e_layers: ${oc.select:by_horizon.h${pred_len}.e_layers,2}
  d_model: 512
  d_ff: 512
  use_norm: false
optimizer:
  lr: 1e-3
batch_size: ${oc.select:by_horizon.h${pred_len}.batch_size,32}

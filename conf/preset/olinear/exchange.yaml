# @package _global_
# The authors' published settings.
by_horizon:
  h192: {d_model: 128, d_ff: 128, batch_size: 32}
  h720: {batch_size: 32}
model:
  d_model: ${oc.select:by_horizon.h${pred_len}.d_model,256}
  d_ff: ${oc.select:by_horizon.h${pred_len}.d_ff,256}
  dropout: 0.0
batch_size: ${oc.select:by_horizon.h${pred_len}.batch_size,64}
optimizer:
  lr: 1e-4
trainer:
  max_epochs: 1

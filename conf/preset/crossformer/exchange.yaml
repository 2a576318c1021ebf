# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h336: {d_model: 32, d_ff: 32, max_epochs: 1}
  h720: {d_model: 32, d_ff: 32, max_epochs: 1}
model:
  d_model: ${oc.select:by_horizon.h${pred_len}.d_model,64}
  d_ff: ${oc.select:by_horizon.h${pred_len}.d_ff,64}
trainer:
  max_epochs: ${oc.select:by_horizon.h${pred_len}.max_epochs,10}

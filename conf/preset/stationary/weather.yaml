# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h96: {projector_width: 256, max_epochs: 3}
model:
  projector_width: ${oc.select:by_horizon.h${pred_len}.projector_width,128}
trainer:
  max_epochs: ${oc.select:by_horizon.h${pred_len}.max_epochs,10}

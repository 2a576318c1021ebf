# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h336: {projector_width: 16}
model:
  projector_width: ${oc.select:by_horizon.h${pred_len}.projector_width,128}
trainer:
  max_epochs: 3

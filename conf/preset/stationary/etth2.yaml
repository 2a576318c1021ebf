# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h336: {projector_layers: 4}
model:
  projector_width: 256
  projector_layers: ${oc.select:by_horizon.h${pred_len}.projector_layers,2}

# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h192: {projector_width: 64, projector_layers: 4}
  h336: {max_epochs: 1}
model:
  projector_width: ${oc.select:by_horizon.h${pred_len}.projector_width,256}
  projector_layers: ${oc.select:by_horizon.h${pred_len}.projector_layers,2}
trainer:
  max_epochs: ${oc.select:by_horizon.h${pred_len}.max_epochs,10}

# @package _global_
# The settings of the Time-Series-Library (THUML).
by_horizon:
  h192: {max_epochs: 1}
  h336: {max_epochs: 1}
trainer:
  max_epochs: ${oc.select:by_horizon.h${pred_len}.max_epochs,10}

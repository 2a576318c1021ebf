# @package _global_
# The authors' published settings.
by_horizon:
  h192: {max_epochs: 30}
  h720: {max_epochs: 30}
model:
  dropout: 0.0
early_stopping:
  patience: 5
trainer:
  max_epochs: ${oc.select:by_horizon.h${pred_len}.max_epochs,40}

# @package _global_
# The authors' published settings.
by_horizon:
  h96: {max_epochs: 30}
model:
  e_layers: 3
  dropout: 0.0
optimizer:
  schedule: cosine
early_stopping:
  patience: 5
trainer:
  max_epochs: ${oc.select:by_horizon.h${pred_len}.max_epochs,50}

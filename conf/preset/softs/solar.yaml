# @package _global_
# The authors' published settings.
model:
  d_model: 512
  d_core: 128
  d_ff: 512
early_stopping:
  patience: null
trainer:
  max_epochs: 10

# @package _global_
# The authors' published settings.
model:
  dropout: 0.0
optimizer:
  lr: 1e-3
  schedule: decay
early_stopping:
  patience: 5

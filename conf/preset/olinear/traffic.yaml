# @package _global_
# The authors' published settings.
model:
  e_layers: 3
  dropout: 0.0
optimizer:
  schedule: cosine
early_stopping:
  patience: 5
trainer:
  max_epochs: 50

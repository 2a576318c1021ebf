# @package _global_
# The authors' recipe, at the look-back of the iTransformer paper's table.
model:
  _target_: varicast.models.rlinear.RLinear
  dropout: 0.1
  individual: false

batch_size: 128
optimizer:
  lr: 5e-3
early_stopping:
  patience: 10
trainer:
  max_epochs: 15

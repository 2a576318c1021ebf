# @package _global_
# The published settings for ETTh1.
defaults:
  - override /loss: step_weighted_mae

model:
  _target_: varicast.models.olinear.OLinear
  lift: 16
  d_model: 512
  e_layers: 2
  d_ff: 512
  dropout: 0.2

optimizer:
  lr: 5e-4
early_stopping:
  patience: 8
trainer:
  max_epochs: 30

# @package _global_
model:
  _target_: varicast.models.tide.TiDE
  d_model: 256
  d_ff: 256
  e_layers: 2
  d_layers: 2
  feature_width: 2
  step_width: 8
  dropout: 0.3
  narrow_norms: false

optimizer:
  lr: 1e-3
early_stopping:
  patience: 5

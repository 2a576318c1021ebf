# @package _global_
model:
  _target_: varicast.models.lstm.lstm
  d_model: 128
  e_layers: 2
  dropout: 0.0

optimizer:
  lr: 1e-3

# @package _global_
# The published settings for ETTh1.
model:
  _target_: varicast.models.timemixer.TimeMixer
  halvings: 3
  moving_avg: 25
  d_model: 16
  e_layers: 2
  d_ff: 32
  dropout: 0.1
  independent: true
  use_norm: true
  use_calendar: true

batch_size: 128
optimizer:
  lr: 0.01
  schedule: one_cycle
  pct_start: 0.2
early_stopping:
  patience: 10

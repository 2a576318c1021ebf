# @package _global_
model:
  _target_: varicast.models.dlinear.DLinear
  moving_avg: 25
  individual: false
  start: mean

optimizer:
  lr: 1e-3

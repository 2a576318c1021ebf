# @package _global_
model:
  _target_: varicast.models.tcn.tcn
  d_model: 64
  kernel_size: 3
  dropout: 0.1

optimizer:
  lr: 1e-3

# @package _global_
# TiDE as its published scripts run it, with all but the linear skip dead.
defaults:
  - tide
  - _self_

model:
  narrow_norms: true

batch_size: 512
optimizer:
  lr: 0.1

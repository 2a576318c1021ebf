# @package _global_
defaults:
  - dlinear
  - _self_

model:
  start: random

seq_len: 336

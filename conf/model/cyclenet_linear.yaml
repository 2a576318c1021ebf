# @package _global_
defaults:
  - cyclenet
  - _self_

model:
  form: linear

optimizer:
  lr: 0.01

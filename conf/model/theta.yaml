# @package _global_
model:
  _target_: varicast.models.theta.Theta

context: 2048
dataset:
  max_windows: auto

# @package _global_
model:
  _target_: varicast.models.ets.Ets

context: 2048
dataset:
  max_windows: auto

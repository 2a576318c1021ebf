# @package _global_
model:
  _target_: varicast.models.lightgbm.LightGbm
  trees: 200
  leaves: 31
  learning_rate: 0.06
  max_rows: 40000

context: 2048

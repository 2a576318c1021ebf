# @package _global_
model:
  _target_: varicast.models.query_transformer.QueryTransformer
  d_model: 64
  n_heads: 4
  e_layers: 2
  d_layers: 2
  d_ff: 128
  dropout: 0.1
  activation: relu

batch_size: 64
drop_last: false
optimizer:
  lr: 1e-3
  schedule: constant
trainer:
  max_epochs: 30

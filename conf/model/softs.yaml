# @package _global_
# The published settings for ETTh2.
model:
  _target_: varicast.models.softs.SOFTS
  d_model: 128
  d_core: 64
  e_layers: 2
  d_ff: 128
  dropout: 0.0

optimizer:
  lr: 3e-4
  schedule: cosine
trainer:
  max_epochs: 20

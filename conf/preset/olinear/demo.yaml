# @package _global_
# Small enough for a first look.
model:
  lift: 4
  d_model: 32
  e_layers: 1
  d_ff: 32
  dropout: 0.0
optimizer:
  lr: 2e-3
trainer:
  max_epochs: 10

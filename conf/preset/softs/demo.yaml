# @package _global_
# Small enough for a first look.
model:
  d_model: 32
  d_core: 16
  e_layers: 1
  d_ff: 32
optimizer:
  lr: 1e-3
trainer:
  max_epochs: 10

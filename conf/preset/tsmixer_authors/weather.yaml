# @package _global_
# The authors' published settings.
optimizer:
  lr: 1e-4
model:
  e_layers: 4
  dropout: 0.3
  d_model: 32

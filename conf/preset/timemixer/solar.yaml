# @package _global_
# The authors' published settings.
model:
  halvings: 2
  e_layers: 3
  d_model: 512
  d_ff: 2048
  independent: false
  use_norm: false
batch_size: 32
optimizer:
  lr: 1e-3
early_stopping:
  patience: 3

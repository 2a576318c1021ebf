# @package _global_
# A size that trains in seconds on a laptop.
model:
  e_layers: 2
  d_model: 64
  d_ff: 64
optimizer:
  lr: 1e-3
trainer:
  max_epochs: 5

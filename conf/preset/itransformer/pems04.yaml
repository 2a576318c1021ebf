# @package _global_
# Published with iTransformer (Liu et al., ICLR 2024).
model:
  e_layers: 4
  d_model: 1024
  d_ff: 1024
  use_norm: false
optimizer:
  lr: 5e-4

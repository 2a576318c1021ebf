# @package _global_
# Published with iTransformer (Liu et al., ICLR 2024).
model:
  e_layers: 4
  d_model: 512
  d_ff: 512
optimizer:
  lr: 1e-3

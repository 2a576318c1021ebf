# @package _global_
# Published with iTransformer (Liu et al., ICLR 2024).
model:
  e_layers: 2
  d_model: 128
  d_ff: 128

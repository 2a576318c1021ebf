# @package _global_
# The authors' published settings.
model:
  patch_len: 24
  e_layers: 3
  d_model: 512
  d_ff: 512
batch_size: 4

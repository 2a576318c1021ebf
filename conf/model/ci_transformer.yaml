# @package _global_
# The plain Transformer on one variate at a time, at the size of iTransformer's comparison.
defaults:
  - transformer
  - _self_

model:
  independent: true
  d_model: 32
  d_ff: 64

batch_size: 8

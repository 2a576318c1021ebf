# @package _global_
# The published settings for ETTm2.
defaults:
  - tsmixer@model
  - _self_

model:
  form: authors
  d_model: 64
  dropout: 0.9

seq_len: 512
optimizer:
  lr: 1e-3
  eps: 1e-7
  schedule: constant
early_stopping:
  patience: 5
trainer:
  max_epochs: 100

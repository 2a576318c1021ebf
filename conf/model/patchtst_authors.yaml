# @package _global_
# PatchTST/42. seq_len=512 makes it PatchTST/64.
defaults:
  - patchtst@model
  - _self_

model:
  form: authors
  d_model: 16
  n_heads: 4
  e_layers: 3
  d_ff: 128
  dropout: 0.3

seq_len: 336
batch_size: 128
optimizer:
  schedule: decay
  beta1: 0.95
  first_epoch_share: 0.04
early_stopping:
  patience: 20
trainer:
  max_epochs: 100

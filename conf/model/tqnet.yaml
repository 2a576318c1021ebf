# @package _global_
# The published settings for ETT.
model:
  _target_: varicast.models.tqnet.TQNet
  cycle: auto  # dataset.period
  d_model: 512
  n_heads: 4
  dropout: 0.5
  attention_dropout: 0.5
  use_norm: true

batch_size: 256
optimizer:
  lr: 1e-3
  schedule: decay
  decay: 0.8
  beta1: 0.95
  first_epoch_share: 0.04
early_stopping:
  patience: 5
trainer:
  max_epochs: 30

# @package _global_
# The published settings for ETT and Weather.
model:
  _target_: varicast.models.cyclenet.CycleNet
  form: mlp
  cycle: auto  # dataset.period
  d_model: 512
  use_norm: true
  needs:
    d_model: {form: [mlp]}

batch_size: 256
optimizer:
  lr: 5e-3
  schedule: decay
  decay: 0.8
  beta1: 0.95
  first_epoch_share: 0.04
early_stopping:
  patience: 5
trainer:
  max_epochs: 30

# @package _global_
# One recipe for all data: there are no presets.
defaults:
  - override /loss: spectral

model:
  _target_: varicast.models.itransformer_plus.ITransformerPlus
  views: [normalised, anchored, raw]
  seasonal: true
  d_model: 128
  n_heads: 4
  e_layers: 1
  d_ff: 256
  dropout: 0.2

batch_size: 64
max_batch_series: 2048
min_epoch_steps: 60
optimizer:
  lr: 2e-3
  schedule: one_cycle
  weight_decay: 0.01
  averaging: 0.99
early_stopping:
  monitor: mse
trainer:
  max_epochs: 4
  limit_train_batches: 375

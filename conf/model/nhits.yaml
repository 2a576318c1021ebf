# @package _global_
defaults:
  - override /loss: mae

model:
  _target_: varicast.models.nhits.NHiTS
  pool_sizes: [8, 4, 1]
  knot_spacings: [24, 12, 1]
  d_model: 512

# As published: 1,000 steps on about 256 series each, at a constant rate.
batch_size: 256
max_batch_series: 256
min_epoch_steps: 100
optimizer:
  lr: 1e-3
  schedule: constant
early_stopping:
  patience: null
trainer:
  max_epochs: 10
  limit_train_batches: 100

# @package _global_
model:
  _target_: varicast.models.deeptime.DeepTime
  d_model: 256
  e_layers: 5
  frequencies: 256  # at each of eight scales
  dropout: 0.1
  penalty_lr: 1.0

batch_size: 256
optimizer:
  lr: 1e-3
  schedule: cosine
  warmup_epochs: 5
early_stopping:
  patience: 7
trainer:
  max_epochs: 50
  gradient_clip_val: 10

# @package _global_
defaults:
  - override /loss: mae

model:
  _target_: varicast.models.chronos.Chronos
  name: amazon/chronos-2  # on the Hugging Face Hub, or a folder
  revision: null  # a run records the one that it used
  finetune: false

context: 2048
dataset:
  max_windows: auto

# For model.finetune=true.
max_batch_series: 16
optimizer:
  lr: 1e-5
  schedule: cosine
trainer:
  max_epochs: 3
  limit_train_batches: 50

# @package _global_
# Small enough for a first look.
model:
  d_model: 64
  dropout: 0.1
batch_size: 32
trainer:
  max_epochs: 10

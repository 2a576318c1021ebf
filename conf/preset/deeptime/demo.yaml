# @package _global_
# Small enough for a first look.
model:
  d_model: 64
  frequencies: 16
batch_size: 32
trainer:
  max_epochs: 10

# @package _global_
# Small enough for a first look.
seq_len: 96
batch_size: 32
optimizer:
  lr: 1e-3
trainer:
  max_epochs: 10

# @package _global_
# Small enough for a first look.
seq_len: 96
model:
  dropout: 0.1
trainer:
  max_epochs: 10

# @package _global_
# Small enough for a first look.
model:
  e_layers: 1
batch_size: 32

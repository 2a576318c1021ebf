# @package _global_
# The authors' published settings.
seq_len: 104
optimizer:
  lr: 0.01

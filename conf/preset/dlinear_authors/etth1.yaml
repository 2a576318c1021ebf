# @package _global_
# The authors' published settings.
optimizer:
  lr: 5e-3

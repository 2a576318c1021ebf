# @package _global_
# The authors' published settings.
optimizer:
  lr: 0.05

# @package _global_
# The authors' published settings.
model:
  d_model: 32

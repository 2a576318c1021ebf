# @package _global_
# The authors' published settings.
early_stopping:
  patience: null

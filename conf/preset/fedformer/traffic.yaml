# @package _global_
# The authors' published settings.
trainer:
  max_epochs: 3

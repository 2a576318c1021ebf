# @package _global_
# Short enough for a first look.
trainer:
  max_epochs: 5

# @package _global_
# The authors' published settings.
model:
  e_layers: 3
trainer:
  max_epochs: 20

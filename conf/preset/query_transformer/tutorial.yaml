# @package _global_
# The next temperature from 72 steps; 30 epochs, and the last weights count.
seq_len: 72
pred_len: 1
features: MS
early_stopping:
  patience: null
  restore_best: false
# Chosen on validation: the tutorial's constant 1e-3 ends just short of its own target.
optimizer:
  lr: 1e-2
  schedule: one_cycle

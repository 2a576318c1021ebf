# @package _global_
# The next temperature from 72 steps; 30 epochs, and the last weights count.
seq_len: 72
pred_len: 1
features: MS
early_stopping:
  patience: null
  restore_best: false

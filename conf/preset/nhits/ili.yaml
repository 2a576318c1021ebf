# @package _global_
# As published: a look-back of five horizons, and the last weights are scored.
by_horizon:
  h36: {seq_len: 180}
  h48: {seq_len: 240}
  h60: {seq_len: 300}
seq_len: ${oc.select:by_horizon.h${pred_len}.seq_len,120}
early_stopping:
  restore_best: false

# @package _global_
# As published: a look-back of five horizons, and the last weights are scored.
by_horizon:
  h192: {seq_len: 960}
  h336: {seq_len: 1680}
  h720: {seq_len: 3600}
seq_len: ${oc.select:by_horizon.h${pred_len}.seq_len,480}
early_stopping:
  restore_best: false

# @package _global_
# The authors' published settings.
by_horizon:
  h36: {seq_len: 252}
  h48: {seq_len: 240}
  h60: {seq_len: 180}
seq_len: ${oc.select:by_horizon.h${pred_len}.seq_len,216}

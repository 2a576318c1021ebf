# @package _global_
# The authors' published settings.
by_horizon:
  h192: {seq_len: 1344}
  h336: {seq_len: 1008}
  h720: {seq_len: 3600}
seq_len: ${oc.select:by_horizon.h${pred_len}.seq_len,864}

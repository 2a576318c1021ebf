# @package _global_
# A day is longer than the default look-back.
seq_len: ${dataset.period}

# @package _global_
# The authors' published settings.
seq_len: 36

# @package _global_
# The settings of the Time-Series-Library (THUML).
seq_len: 36

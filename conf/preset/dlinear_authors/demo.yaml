# @package _global_
# Small enough for a first look.
seq_len: 96

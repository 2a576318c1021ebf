# @package _global_
seq_len: fit  # 96 or a whole season, and less where rows are few

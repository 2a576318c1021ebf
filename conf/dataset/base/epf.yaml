# @package _global_
# TimeXer's task (Wang et al., NeurIPS 2024): a day of prices from a week of all three columns.
seq_len: 168
features: MS
dataset:
  freq: h
  period: 24
  horizons: [24]

# @package _global_
# Published with JTFT (Chen et al., arXiv:2305.14649).
seq_len: 512
batch_size: 128
huber_delta: 1.0
model:
  patch_len: 16
  stride: 8
  n_freq: 16
  n_time: 16
  d_model: 16
  d_ff: 24
  n_heads: 4
  dropout: 0.2
  head_dropout: 0.0
  lra_rank: 1
optimizer:
  lr: 1e-4
  schedule: one_cycle
  pct_start: 0.4
early_stopping:
  hold_off: 1
  patience: 10

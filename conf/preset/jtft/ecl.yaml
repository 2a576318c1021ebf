# @package _global_
# Published with JTFT (Chen et al., arXiv:2305.14649).
seq_len: 512
batch_size: 32
huber_delta: 0.5
model:
  patch_len: 16
  stride: 8
  n_freq: 16
  n_time: 32
  d_model: 128
  d_ff: 256
  n_heads: 16
  dropout: 0.2
  head_dropout: 0.0
  lra_rank: 32
optimizer:
  lr: 2e-4
  schedule: one_cycle
  pct_start: 0.2
early_stopping:
  hold_off: 20
  patience: 5

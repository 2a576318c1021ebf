# @package _global_
# Published with JTFT (Chen et al., arXiv:2305.14649).
seq_len: 128
batch_size: 64
huber_delta: 1.0
model:
  patch_len: 4
  stride: 2
  n_freq: 16
  n_time: 32
  d_model: 8
  d_ff: 12
  n_heads: 2
  dropout: 0.3
  head_dropout: 0.3
  lra_rank: 1
  trend: true
optimizer:
  lr: 1e-3
  schedule: constant
early_stopping:
  hold_off: 1
  patience: 10

# @package _global_
# Published with JTFT (Chen et al., arXiv:2305.14649).
seq_len: 512
batch_size: 128
huber_delta: 0.5
model:
  patch_len: 16
  stride: 8
  n_freq: 16
  n_time: 16
  d_model: 128
  d_ff: 256
  n_heads: 16
  dropout: 0.2
  head_dropout: 0.0
  lra_rank: 8
optimizer:
  lr: 1e-4
  schedule: decay
early_stopping:
  hold_off: 1
  patience: 10

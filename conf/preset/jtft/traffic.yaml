# @package _global_
# Published with JTFT (Chen et al., arXiv:2305.14649).
seq_len: 512
batch_size: 16
huber_delta: 1.0
model:
  patch_len: 16
  stride: 8
  n_freq: 16
  n_time: 32
  d_model: 128
  d_ff: 256
  n_heads: 16
  dropout: 0.2
  head_dropout: 0.2
  lra_layers: 0  # so the published run is the jtfr ablation
optimizer:
  lr: 5e-4
  schedule: one_cycle
  pct_start: 0.2
early_stopping:
  hold_off: 10
  patience: 30

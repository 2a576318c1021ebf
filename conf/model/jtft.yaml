# @package _global_
# For data without a preset: the published patches for short look-backs, at ETTm2's width.
defaults:
  - override /loss: huber

model:
  _target_: varicast.models.jtft.JTFT
  ablation: ${ablation}
  patch_len: 4
  stride: 2
  n_freq: auto  # a quarter of the patches, at most 16
  n_time: auto  # half of the patches, at most 32
  frequency_start: data
  d_model: 16
  n_heads: 4
  e_layers: 3
  d_ff: 24
  dropout: 0.2
  head_dropout: 0.0
  lra_layers: 1
  lra_rank: 1
  lra_width: 0.5
  trend: false
  needs:
    frequency_start: {ablation: {not: [tdr]}}
    lra_layers: {ablation: {not: [tdr, fdr, jtfr]}}
    lra_rank: {ablation: {not: [tdr, fdr, jtfr]}}
    lra_width: {ablation: {not: [tdr, fdr, jtfr]}}

batch_size: 64
optimizer:
  lr: 1e-3
  schedule: decay
  beta1: 0.95
  first_epoch_share: 0.04
early_stopping:
  patience: 10
  hold_off: 1
trainer:
  max_epochs: 100

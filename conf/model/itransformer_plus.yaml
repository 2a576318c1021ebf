# @package _global_
# There are no presets. Only the kind of data counts: a file of your own, or anything else.
defaults:
  - override /loss: spectral

by_source:
  table:
    seq_len: seasons
    views: [anchored, scaled]
    step_heads: 2
    linear: false
    max_batch_series: 256
    lr: 1.5e-3
    monitor: mae
    limit_train_batches: 250

model:
  _target_: varicast.models.itransformer_plus.ITransformerPlus
  views: ${oc.select:by_source.${dataset.source}.views,[normalised,anchored,raw]}
  step_heads: ${oc.select:by_source.${dataset.source}.step_heads,0}
  linear: ${oc.select:by_source.${dataset.source}.linear,true}
  seasonal: true
  d_model: 128
  n_heads: 4
  e_layers: 1
  d_ff: 256
  dropout: 0.2

seq_len: ${oc.select:by_source.${dataset.source}.seq_len,96}
batch_size: 64
max_batch_series: ${oc.select:by_source.${dataset.source}.max_batch_series,2048}
min_epoch_steps: 60
optimizer:
  lr: ${oc.select:by_source.${dataset.source}.lr,2e-3}
  schedule: one_cycle
  weight_decay: 0.01
  averaging: 0.99
early_stopping:
  monitor: ${oc.select:by_source.${dataset.source}.monitor,mse}
trainer:
  max_epochs: 4
  limit_train_batches: ${oc.select:by_source.${dataset.source}.limit_train_batches,375}

# @package _global_
# A class of your own, written for THUML's Time-Series-Library: model.cls=models.TimeMixer.Model
model:
  _target_: varicast.models.tslib.LibraryModel
  cls: ???
  make:
    _target_: ${..cls}
    _partial_: true

  # The fields of `configs`, with that library's defaults. Lengths and sizes come from the run.
  task_name: long_term_forecast
  data: ${hydra:runtime.choices.dataset}
  device: ${trainer.accelerator}
  batch_size: ${batch_size}
  use_amp: false
  output_attention: false
  label_len: auto  # 48, or half of a shorter look-back
  embed: timeF
  d_model: 512
  n_heads: 8
  e_layers: 2
  d_layers: 1
  d_ff: 2048
  dropout: 0.1
  activation: gelu
  factor: 1
  moving_avg: 25
  distil: true
  use_norm: 1
  patch_len: 16
  seg_len: 96
  top_k: 5
  num_kernels: 6
  individual: false
  # TimeMixer
  channel_independence: 1
  decomp_method: moving_avg
  down_sampling_layers: 0
  down_sampling_window: 1
  down_sampling_method: null
  use_future_temporal_feature: 0
  # Non-stationary Transformer
  p_hidden_dims: [128, 128]
  p_hidden_layers: 2
  # Mamba models
  expand: 2
  d_conv: 4
  tv_dt: 0
  tv_B: 0
  tv_C: 0
  use_D: 0
  # Graph models
  node_dim: 10
  gcn_depth: 2
  propalpha: 0.3
  conv_channel: 32
  skip_channel: 32
  alpha: 0.1
  top_p: 0.5
  pos: 1

precision: 32  # as in that library. Many of its classes take FFTs, which bf16 lacks.

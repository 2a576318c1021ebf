# Precedence, rising: this file, dataset and model, preset, optimizer, experiment, command line.
defaults:
  - _self_
  - attention: full
  - ablation: baseline
  - loss: mse
  - callbacks: null
  - logger: tensorboard
  - dataset: demo
  - model: itransformer
  - optional preset: ${model}/${dataset}
  - optimizer: adamw
  - experiment: null
  - override hydra/sweeper: varicast
  - override hydra/help: varicast
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seq_len: 96
context: null  # a model that reads a long, padded history sets it
pred_len: ${dataset.horizons[0]}
features: auto
batch_size: 32
seed: 1
precision: auto
cuda_graphs: auto
ckpt_path: null
update: null
refit: auto
time_limit: null  # in seconds, for model=auto

# At the root, like attention and ablation, so that one sweep can cross models that lack it.
inverted: true

huber_delta: 1.0
drop_last: true
max_batch_series: null
min_epoch_steps: 1

# Shares of the training data. The test split is always whole.
sampling:
  windows: 1.0
  variates: 1.0
  fold: 0
  batch_variates: 1.0

# For any optimizer. It gets beta1, eps and weight_decay if it has such arguments.
optimizer:
  lr: 1e-4
  schedule: halving
  beta1: 0.9
  eps: 1e-8
  first_epoch_share: 1.0
  warmup_epochs: 0
  weight_decay: 0.0
  averaging: 0.0
  pct_start: 0.3
  decay: 0.9

early_stopping:
  monitor: loss
  patience: 3
  hold_off: 0
  restore_best: true

# Any argument of Lightning's Trainer can be set here or on the command line.
trainer:
  max_epochs: 10
  accelerator: auto
  devices: 1
  log_every_n_steps: 50
  num_sanity_val_steps: 0
  enable_progress_bar: true

search:
  trials: 0
  pruning: true

role: run  # a search and an ensemble set it for the runs that they start
save_predictions: false
jobs: auto
isolate: false
dry_run: false

name: default
output_dir: multirun_outputs/${name}
data_dir: ${oc.env:VARICAST_DATA_DIR,null}

# Unless run.dir or sweep.subdir is set, a run gets a folder named after its config, data and code.
hydra:
  run:
    dir: ${output_dir}
  sweep:
    dir: ${output_dir}
    subdir: ""
  output_subdir: null
  job:
    chdir: false

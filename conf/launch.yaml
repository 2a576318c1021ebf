# What Hydra's launchers see. A run's folder is named after its data too, so Hydra cannot name it.
defaults:
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  mode: MULTIRUN
  job:
    name: varicast
    chdir: false
  sweep:
    subdir: ""
  output_subdir: null

defaults:
  - default

app_name: varicast
template: |
  Train forecasters and score them on every test window.

  usage: python train.py [-m] [KEY=VALUE ...]     or: varicast train [-m] [KEY=VALUE ...]

    python train.py                                   the built-in demo data
    python train.py dataset=etth1 pred_len=192 model.d_model=256
    python train.py -m dataset=etth1,weather pred_len=all seed=1,2,3
    python train.py model=itransformer_plus dataset=csv dataset.path=load.csv pred_len=24

    -m, --multirun       sweep over every combination of the comma-separated values
    --dry-run            check everything, print the plan and stop
    --config-dir DIR     add your own options to any of the groups below
    --cfg job --resolve  print the config and stop
    --hydra-help         Hydra's other flags

  == Choices ==
  ${hydra.help.header}
  preset: the published settings of the model and dataset by default; none, or another MODEL/DATASET

  == Keys and their values for this command line ==
  Each model and dataset has keys of its own: add dataset=csv or model=NAME to see them.
  Any argument of Lightning's Trainer works as trainer.NAME.

  $CONFIG

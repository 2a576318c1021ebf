defaults:
  - default

app_name: varicast
template: |
  Train forecasters and score them on every test window.

  usage: python train.py [-m] [KEY=VALUE ...]     or: varicast train [-m] [KEY=VALUE ...]

    python train.py                                   the built-in demo data
    python train.py dataset=etth1 pred_len=192 model.d_model=256
    python train.py -m dataset=etth1,weather pred_len=96,192 seed=1,2,3

    -m, --multirun       sweep over every combination of the comma-separated values
    --dry-run            check everything, print the plan and stop
    --config-dir DIR     add your own dataset/, model/ and preset/ files
    --cfg job --resolve  print the config and stop
    --hydra-help         Hydra's other flags

  == Choices ==
  $APP_CONFIG_GROUPS
  == Keys and their values for this command line ==
  Any argument of Lightning's Trainer works as trainer.NAME. preset=none turns the preset off.

  $CONFIG

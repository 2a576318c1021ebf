# @package dataset
defaults:
  - benchmark
  - _self_

format: npz
split: [0.6, 0.2, 0.2]
split_rule: pems
freq: 5min
period: 288
horizons: [12, 24, 48, 96]

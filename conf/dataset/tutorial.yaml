# Generated: four noisy sine waves, with no test split.
defaults:
  - base/series
  - _self_

source: tutorial
rows: 2000
seed: 0
target: temperature
split: [0.8, 0.2, 0]
horizons: [1]

# @package _global_
# The tutorial's own recipe on the first 2,000 real rows. The next 400 are added as a test split.
defaults:
  - /preset/query_transformer/tutorial@_global_
  - _self_

dataset:
  columns: ["T (degC)", "p (mbar)", "rh (%)", "wv (m/s)"]
  split: [1600, 400, 400]
optimizer:
  lr: 1e-3
  schedule: constant

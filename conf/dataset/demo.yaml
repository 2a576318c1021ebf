# Generated, and small enough to train on in seconds.
defaults:
  - synthetic
  - _self_

rows: 3000
variates: 6
horizons: [24, 48, 96]

# Generated: seasonal and noisy, with variates that lag one another.
defaults:
  - base/series
  - _self_

source: synthetic
rows: 10000
variates: 20
lag: 6
noise: 0.2
seed: 0
freq: h
calendar: h
period: 24

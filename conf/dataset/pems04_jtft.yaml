# PEMS04 as JTFT splits it (Chen et al., arXiv:2305.14649), with the horizons of Traffic.
defaults:
  - pems04
  - _self_

split: [0.7, 0.1, 0.2]
split_rule: standard
horizons: [96, 192, 336, 720]

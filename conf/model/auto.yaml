# @package _global_
defaults:
  - auto_local

model:
  candidates:
    chronos: {prior: 0.6}

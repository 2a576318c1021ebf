# @package _global_
model:
  _target_: varicast.inference.ensemble.Ensemble
  # They start in this order. The priors were chosen on development windows; see docs/auto.md.
  candidates:
    lightgbm: {prior: 0.05, on_panels: 8}
    chronos: {prior: 0, name: null}
    itransformer_plus: {prior: 0.3, on_panels: 1.5}
    ets: {prior: 0.1, on_panels: 3, longest: 700}
    theta: {prior: 0.05, on_panels: 2, longest: 700}

context: 2600
dataset:
  max_windows: auto

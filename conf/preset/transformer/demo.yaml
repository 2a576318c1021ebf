# @package _global_
defaults:
  - /preset/itransformer/demo@_global_

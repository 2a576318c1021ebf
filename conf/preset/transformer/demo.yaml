# @package _global_
defaults:
  - itransformer/demo

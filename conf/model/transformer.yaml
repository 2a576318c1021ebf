# @package _global_
defaults:
  - itransformer@model
  - _self_

inverted: false

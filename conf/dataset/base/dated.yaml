# @package dataset
defaults:
  - benchmark
  - _self_

time_column: date
target: OT
# The published runs use the four hourly features, whatever the sampling period.
calendar: h

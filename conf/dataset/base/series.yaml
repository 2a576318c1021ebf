# @package dataset
# What every dataset has. docs/data.md explains the keys.
columns: null
target: null
split: [0.7, 0.1, 0.2]
split_rule: standard
freq: null
calendar: null
period: 1
max_windows: null
horizons: [96, 192, 336, 720]

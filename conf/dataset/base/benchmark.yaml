# @package dataset
defaults:
  - series
  - _self_

source: benchmark
format: csv
time_column: null
time_format: null
zero_for: null
archive_checksum: null

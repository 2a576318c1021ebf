# A comma-separated file of your own: a header, a column of ISO dates, then numbers.
defaults:
  - base/series
  - _self_

source: table
path: ???
time_column: date

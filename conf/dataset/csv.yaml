# A table of your own, in any usual format. null leaves a decision to the reader.
defaults:
  - base/series
  - base/own
  - _self_

source: table
path: ???
split: auto
future: null
holidays: null
non_negative: true
calendar: auto
period: auto
time_column: null
day_first: null
timezone: null
max_gap: 12
gaps: null
id_column: null
layout: panel
static: null
ids: null
missing: null
header: null
decimal: null
encoding: null
sheet: null

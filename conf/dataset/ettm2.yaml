# Electricity transformer load and oil temperature (Zhou et al. 2021, CC BY-ND 4.0).
defaults:
  - base/dated
  - _self_

path: ETT-small/ETTm2.csv
url: https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTm2.csv
checksum: sha256:db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd
split: [34560, 11520, 11520]  # 12, 4 and 4 months of 30 days
freq: 15min
period: 96

# Electricity transformer load and oil temperature (Zhou et al. 2021, CC BY-ND 4.0).
defaults:
  - base/dated
  - _self_

path: ETT-small/ETTm1.csv
url: https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTm1.csv
checksum: sha256:6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e
split: [34560, 11520, 11520]  # 12, 4 and 4 months of 30 days
freq: 15min
period: 96

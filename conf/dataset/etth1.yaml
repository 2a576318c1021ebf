# Electricity transformer load and oil temperature (Zhou et al. 2021, CC BY-ND 4.0).
defaults:
  - base/dated
  - _self_

path: ETT-small/ETTh1.csv
url: https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTh1.csv
checksum: sha256:f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066
split: [8640, 2880, 2880]  # 12, 4 and 4 months of 30 days
freq: h
period: 24

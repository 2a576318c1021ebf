# Electricity transformer load and oil temperature (Zhou et al. 2021, CC BY-ND 4.0).
defaults:
  - base/dated
  - _self_

path: ETT-small/ETTh2.csv
url: https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTh2.csv
checksum: sha256:a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b
split: [8640, 2880, 2880]  # 12, 4 and 4 months of 30 days
freq: h
period: 24

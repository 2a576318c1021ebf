# Speeds at 207 Los Angeles highway sensors (Zhao et al., T-GCN).
defaults:
  - base/benchmark
  - _self_

path: los_loop/los_speed.csv
url: https://raw.githubusercontent.com/lehaifeng/T-GCN/219a2346f5bf68d54d91a948e7a41a08f9edc46b/data/los_speed.csv
checksum: sha256:7b732d86ae32b2930595becba28aff39dacbfb2197e250fc0332e1744ce2cbf4
freq: 5min
period: 288
horizons: [12, 24, 48, 96]

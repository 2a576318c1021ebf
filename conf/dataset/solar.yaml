# Output of 137 solar plants in Alabama (Lai et al. 2018).
defaults:
  - base/benchmark
  - _self_

format: matrix
path: Solar/solar_AL.txt
url: https://raw.githubusercontent.com/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023/solar-energy/solar_AL.txt.gz
archive_checksum: sha256:1ae9329c3e1032acbb8dd080bfc397c44507006812a715d2788f172820489a1c
checksum: sha256:230327ef72d2abb387939d4a35d6fd34f1066071bc7c40ce7ecf5531a0122ac2
freq: 10min
period: 144

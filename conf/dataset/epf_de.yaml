# Electricity prices of Germany, with forecasts of wind power and zonal load (Lago et al. 2021).
defaults:
  - base/dated
  - base/epf
  - _self_

path: epf/DE.csv
url: https://raw.githubusercontent.com/thuml/TimeXer/76011909357972bd55a27adba2e1be994d81b327/dataset/EPF/DE.csv
checksum: sha256:8cdf1e3f52a9c3530bb36432d5f956a287f951cff696f20478e5be069505388c

# Electricity prices of PJM, with forecasts of system load and zonal load (Lago et al. 2021).
defaults:
  - base/dated
  - base/epf
  - _self_

path: epf/PJM.csv
url: https://raw.githubusercontent.com/thuml/TimeXer/76011909357972bd55a27adba2e1be994d81b327/dataset/EPF/PJM.csv
checksum: sha256:58cc0ad32e22e61d9e183b0dc8201747f8c2ef822e469832c5beea8d88251cc0

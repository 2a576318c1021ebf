# Electricity prices of Nord Pool, with forecasts of load and wind power (Lago et al. 2021).
defaults:
  - base/dated
  - base/epf
  - _self_

path: epf/NP.csv
url: https://raw.githubusercontent.com/thuml/TimeXer/76011909357972bd55a27adba2e1be994d81b327/dataset/EPF/NP.csv
checksum: sha256:cbba6af8cf505d6d1fcadf87e86b6651abdae4a1adf616ee4956f6c1cd039fb8

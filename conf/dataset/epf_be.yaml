# Electricity prices of Belgium, with forecasts of generation and load (Lago et al. 2021).
defaults:
  - base/dated
  - base/epf
  - _self_

path: epf/BE.csv
url: https://raw.githubusercontent.com/thuml/TimeXer/76011909357972bd55a27adba2e1be994d81b327/dataset/EPF/BE.csv
checksum: sha256:93ca5ab6614adef1e93e561d5fd6868588c035ea68a676c9423462113303e8ab

# Electricity prices of France, with forecasts of generation and load (Lago et al. 2021).
defaults:
  - base/dated
  - base/epf
  - _self_

path: epf/FR.csv
url: https://raw.githubusercontent.com/thuml/TimeXer/76011909357972bd55a27adba2e1be994d81b327/dataset/EPF/FR.csv
checksum: sha256:ac400691243cc3aac32a4680d5f428f720da61385277813083b9fe61e642bd0c

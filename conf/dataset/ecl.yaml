# Electricity use of 321 clients (UCI Machine Learning Repository, CC BY 4.0; Lai et al. 2018).
defaults:
  - base/dated
  - _self_

path: electricity/electricity.csv
url: https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/2b66e59ee19dac8f6f19fb5d4997f289fdfea357/electricity/electricity.csv
checksum: sha256:7e45845d54c5219bad0ae6bc1b5316cf8ff9cead5d33fa998a5a51c2e4a497ad
freq: h
period: 24

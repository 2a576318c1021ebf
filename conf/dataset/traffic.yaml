# Road occupancy at 862 sensors (Caltrans PeMS; Lai et al. 2018).
defaults:
  - base/dated
  - _self_

path: traffic/traffic.csv
url: https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/2b66e59ee19dac8f6f19fb5d4997f289fdfea357/traffic/traffic.csv
checksum: sha256:cb06463d56fa17d87f47027cd9389ceae82a69eddee51cdb61480e120dab0b16
freq: h
period: 24

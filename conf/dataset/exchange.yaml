# Daily exchange rates of eight currencies (Lai et al. 2018).
defaults:
  - base/dated
  - _self_

path: exchange_rate/exchange_rate.csv
url: https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/2b66e59ee19dac8f6f19fb5d4997f289fdfea357/exchange_rate/exchange_rate.csv
checksum: sha256:48b4d9d3d508f5104162e85b9a6042e3557fde11aa9f2944eba8c0d0efc89842
freq: D

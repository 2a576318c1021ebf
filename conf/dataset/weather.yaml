# One year at a Jena weather station (Max Planck Institute for Biogeochemistry, CC BY 4.0).
defaults:
  - base/dated
  - _self_

path: weather/weather.csv
url: https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/2b66e59ee19dac8f6f19fb5d4997f289fdfea357/weather/weather.csv
checksum: sha256:34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63
freq: 10min
period: 144

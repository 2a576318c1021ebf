# Traffic flow (Caltrans PeMS; doi:10.5281/zenodo.7816008, CC BY 4.0).
defaults:
  - base/pems
  - _self_

path: PEMS/PEMS07.npz
url: https://zenodo.org/records/7816008/files/PEMS07.npz?download=1
checksum: md5:978d3d9b85fe640a446983a34271a48d

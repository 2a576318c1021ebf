# Traffic flow (Caltrans PeMS; doi:10.5281/zenodo.7816008, CC BY 4.0).
defaults:
  - base/pems
  - _self_

path: PEMS/PEMS08.npz
url: https://zenodo.org/records/7816008/files/PEMS08.npz?download=1
checksum: md5:2a528d169c0d90294c9e24288a430132

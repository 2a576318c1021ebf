# Traffic flow (Caltrans PeMS; doi:10.5281/zenodo.7816008, CC BY 4.0).
defaults:
  - base/pems
  - _self_

path: PEMS/PEMS03.npz
url: https://zenodo.org/records/7816008/files/PEMS03.npz?download=1
checksum: md5:651add9bb9eaf7f5eda2f2ee8778a182

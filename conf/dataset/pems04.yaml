# Traffic flow (Caltrans PeMS; doi:10.5281/zenodo.7816008, CC BY 4.0).
defaults:
  - base/pems
  - _self_

path: PEMS/PEMS04.npz
url: https://zenodo.org/records/7816008/files/PEMS04.npz?download=1
checksum: md5:5238832691101da85fcac772a32051da

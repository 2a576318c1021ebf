# Jena climate, 2009 to 2016 (Max Planck Institute for Biogeochemistry, CC BY 4.0).
defaults:
  - base/dated
  - _self_

path: jena/jena_climate_2009_2016.csv
url: https://storage.googleapis.com/tensorflow/tf-keras-datasets/jena_climate_2009_2016.csv.zip
archive_checksum: sha256:63d757501e92284a7de7cdbef0337f03b24e13ead7ac2b5b8c86a18d8e38ba5b
checksum: sha256:9626d3964f7afb3fa94b6f3d3a0e92fe96e4a4477c31ed9875cc64d6717c129f
time_column: Date Time
time_format: "%d.%m.%Y %H:%M:%S"
target: T (degC)
zero_for: -9999  # a missing wind speed
freq: 10min
period: 144

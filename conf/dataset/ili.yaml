# Weekly influenza-like illness (US Centers for Disease Control and Prevention).
defaults:
  - base/dated
  - _self_

path: illness/national_illness.csv
url: https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/2b66e59ee19dac8f6f19fb5d4997f289fdfea357/illness/national_illness.csv
checksum: sha256:93601f64d2566dc796ca4305adad8b8560c2db1a1ff04543c3bd813a7263570a
freq: W-TUE
period: 52
horizons: [24, 36, 48, 60]

# Chen et al., arXiv:2305.14649: how much of a normalised window a few cosines keep.
frequencies:
  sweep:
    - >-
      model=reconstruction dataset=weather,ettm2,exchange seq_len=128 model.n_freq=4,8,16,32
      model.frequencies=learned,low
    - >-
      model=reconstruction dataset=weather,ettm2,exchange seq_len=128 model.n_freq=4,8,16,32
      model.frequencies=random seed=1,2,3,4,5
  view:
    title: Reconstruction error by number of frequencies
    rows: model.n_freq
    columns: model.frequencies
    values: [mse]
    figure: lines
    labels: {model.n_freq: cosines, model.frequencies: frequencies, low: lowest}

# Chen et al., arXiv:2305.14649: JTFT and its rivals, each at the look-back of its own preset.
jtft_benchmark:
  sweep: >-
    model=jtft,patchtst_authors,dlinear_authors,tsmixer_authors,deeptime,film,crossformer,fedformer,autoformer,lstm,tcn,naive
    dataset=exchange,weather,traffic,ecl,ettm2,ili,pems04_jtft,pems08_jtft pred_len=all
  view:
    title: JTFT and its rivals, each at its own look-back
    rows: variant
    values: [mse, mae]
    figure: bars
    own_lookback: true
    labels: {variant: model}

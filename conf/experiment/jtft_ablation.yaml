# Chen et al., arXiv:2305.14649: time tokens, frequency tokens, both, and low-rank attention;
# beside them, a rival that works in time and two that work on frequencies.
jtft_ablation:
  sweep: >-
    model=jtft,patchtst_authors,fedformer,film ablation=tdr,fdr,jtfr,baseline
    dataset=ili,weather,ecl pred_len=all
  view:
    title: JTFT's components
    rows: variant
    values: [mse, mae]
    figure: bars
    own_lookback: true
    labels:
      variant: model
      jtft tdr: TDR (time)
      jtft fdr: FDR (frequency)
      jtft jtfr: JTFR (both)
      jtft: JTFT (and low-rank attention)

# Chen et al., arXiv:2305.14649: time tokens, frequency tokens, both, and low-rank attention.
jtft_ablation:
  sweep: model=jtft dataset=ili,weather,ecl pred_len=all ablation=tdr,fdr,jtfr,baseline
  view:
    title: JTFT's components
    rows: ablation
    values: [mse, mae]
    figure: bars
    labels:
      ablation: form
      tdr: TDR (time)
      fdr: FDR (frequency)
      jtfr: JTFR (both)
      baseline: JTFT (and low-rank attention)

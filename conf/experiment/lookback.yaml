# Liu et al., ICLR 2024: both forms with iTransformer's settings. The test targets stay the same.
lookback:
  sweep: >-
    model=itransformer dataset=ecl,traffic seq_len=48,96,192,336,720 pred_len=96
    attention=full,probsparse,lsh,flow inverted=false,true
  view:
    title: Error as the look-back grows
    rows: seq_len
    columns: variant
    values: [mse]
    figure: lines
    labels: {seq_len: look-back (steps), variant: model}

# Liu et al., ICLR 2024: what stands across the variates, and what along time.
ablation:
  sweep: >-
    model=itransformer dataset=ecl,traffic,weather,solar pred_len=all
    ablation=baseline,replace_temporal_attn,replace_variate_ffn,replace_both_ffn,wo_variate_attn,wo_temporal_ffn
  view:
    title: iTransformer's components
    rows: ablation
    values: [mse, mae]
    figure: bars
    labels:
      ablation: across variates + along time
      baseline: attention + FFN (baseline)
      replace_temporal_attn: attention + attention
      replace_variate_ffn: FFN + attention
      replace_both_ffn: FFN + FFN
      wo_temporal_ffn: attention + nothing
      wo_variate_attn: nothing + FFN

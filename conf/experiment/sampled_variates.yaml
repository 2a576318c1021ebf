# Liu et al., ICLR 2024: each training batch keeps a random share of the variates.
sampled_variates:
  sweep: >-
    model=itransformer dataset=ecl,traffic,solar pred_len=96
    sampling.batch_variates=1.0,0.8,0.6,0.4,0.2 jobs=1 isolate=true
  view:
    title: Training on a sample of the variates
    rows: sampling.batch_variates
    columns: variant
    values: [mse, train_ms, memory_mb]
    figure: lines
    labels: {sampling.batch_variates: share of variates in a batch, variant: model}

# Liu et al., ICLR 2024: train and validate on a fifth of the variates, and test on all.
# For Solar as published, add dataset=solar optimizer.lr=5e-4.
unseen_variates:
  sweep: >-
    model=itransformer,ci_transformer preset=none dataset=ecl,traffic pred_len=96
    model.factor=3 sampling.variates=1.0,0.2 sampling.fold=0,1,2,3,4
  view:
    title: Forecasting variates that training never saw
    rows: variant
    columns: sampling.variates
    values: [mse]
    increase_over: "1.0"
    figure: bars
    labels: {variant: model, sampling.variates: trained on, "1.0": all variates, "0.2": a fifth}

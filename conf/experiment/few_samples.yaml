# iTransformer at the default size, on a fifth of the training windows and on all of them.
few_samples:
  sweep: >-
    model=itransformer preset=none dataset=etth1,etth2 pred_len=96,192 trainer.max_epochs=3
    sampling.windows=1.0,0.2
  view:
    title: Training on few windows
    rows: pred_len
    columns: sampling.windows
    values: [mse, mae]
    increase_over: "1.0"
    figure: bars
    labels: {pred_len: horizon, sampling.windows: trained on, "1.0": all windows, "0.2": a fifth}

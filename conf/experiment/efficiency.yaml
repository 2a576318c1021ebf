# One run at a time, each in a fresh process, so that times and peaks are its own.
efficiency:
  sweep: >-
    model=itransformer,transformer,jtft,patchtst,crossformer,fedformer,autoformer,stationary,timesnet,tide,tsmixer,scinet,film,deeptime,dlinear,rlinear,lstm,tcn
    dataset=weather seq_len=96 pred_len=96 batch_size=16 jobs=1 isolate=true
  view:
    title: Error against time and memory
    rows: variant
    values: [mse, train_ms, test_ms, memory_mb, params]
    figure: scatter
    labels: {variant: model}

efficiency_lookback:
  own_data: true
  sweep: >-
    model=itransformer,transformer,jtft,patchtst,dlinear preset=none
    dataset=synthetic dataset.variates=21 dataset.rows=2000 seq_len=96,192,384,768 pred_len=96
    batch_size=16 trainer.max_steps=25 jobs=1 isolate=true
  view:
    title: Cost as the look-back grows
    rows: seq_len
    columns: variant
    values: [train_ms, memory_mb]
    figure: lines
    labels: {seq_len: look-back (steps), variant: model}

efficiency_variates:
  own_data: true
  sweep: >-
    model=itransformer,transformer,jtft,patchtst,dlinear preset=none
    dataset=synthetic dataset.variates=7,21,81,321 dataset.rows=1000 seq_len=96 pred_len=96
    batch_size=16 trainer.max_steps=25 jobs=1 isolate=true
  view:
    title: Cost as the variates grow
    rows: dataset.variates
    columns: variant
    values: [train_ms, memory_mb]
    figure: lines
    labels: {dataset.variates: variates, variant: model}

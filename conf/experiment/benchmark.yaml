# The main table of Liu et al., ICLR 2024. results.tex has it by horizon.
benchmark:
  sweep: >-
    model=itransformer,rlinear,patchtst,crossformer,tide,timesnet,dlinear,scinet,fedformer,stationary,autoformer,tsmixer,film,deeptime,jtft,lstm,tcn,naive
    dataset=etth1,etth2,ettm1,ettm2,exchange,weather,ecl,traffic,solar,pems03,pems04,pems07,pems08
    seq_len=96 pred_len=all
  view:
    title: Error by model
    rows: variant
    values: [mse, mae]
    figure: bars
    labels: {variant: model}

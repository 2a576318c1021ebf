# Liu et al., ICLR 2024: each attention at the default size, plain and inverted.
promotion:
  sweep: >-
    model=transformer dataset=ecl,traffic,weather pred_len=all
    attention=full,lsh,probsparse,flow,flash inverted=false,true
  view:
    title: What inverting gains
    rows: attention
    columns: inverted
    values: [mse, mae]
    gain_over: "false"
    figure: bars
    labels: {inverted: "", "false": plain, "true": inverted}

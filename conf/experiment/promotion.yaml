# Liu et al., ICLR 2024: each attention at the default size, plain and inverted.
# The parts share their inverted runs.
promotion:
  sweep: >-
    model=transformer dataset=ecl,traffic,weather pred_len=all
    attention=full,lsh,probsparse,flow,flash inverted=false,true
  view:
    title: As published, inverting and normalising together
    rows: attention
    columns: inverted
    values: [mse, mae]
    gain_over: "false"
    figure: bars
    labels: {inverted: "", "false": plain, "true": "inverted, normalised"}

promotion_like_for_like:
  sweep: >-
    model=transformer dataset=ecl,traffic,weather pred_len=all
    attention=full,lsh,probsparse,flow,flash inverted=false,true model.use_norm=true
  view:
    title: Like for like, inverting alone
    rows: attention
    columns: inverted
    values: [mse, mae]
    gain_over: "false"
    figure: bars
    labels: {inverted: "", "false": "plain, normalised", "true": "inverted, normalised"}

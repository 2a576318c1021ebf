# @package _global_
# Published with iTransformer (Liu et al., ICLR 2024).
by_horizon:
  h336: {width: 512}
  h720: {width: 512}
model:
  e_layers: 2
  d_model: ${oc.select:by_horizon.h${pred_len}.width,256}
  d_ff: ${oc.select:by_horizon.h${pred_len}.width,256}

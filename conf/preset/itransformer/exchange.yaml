# @package _global_
# Published with iTransformer (Liu et al., ICLR 2024).
by_horizon:
  h336: {max_epochs: 1}
model:
  e_layers: 2
  d_model: 128
  d_ff: 128
trainer:
  max_epochs: ${oc.select:by_horizon.h${pred_len}.max_epochs,10}

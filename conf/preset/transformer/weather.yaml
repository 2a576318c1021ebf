# @package _global_
# The inverted-against-plain comparison of Liu et al. (ICLR 2024), at the default size.
model:
  head_merge: legacy
batch_size: 128
by_horizon:
  h96: {max_epochs: 3}
trainer:
  max_epochs: ${oc.select:by_horizon.h${pred_len}.max_epochs,10}

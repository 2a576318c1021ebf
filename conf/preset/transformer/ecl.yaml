# @package _global_
# The inverted-against-plain comparison of Liu et al. (ICLR 2024), at the default size.
model:
  head_merge: legacy

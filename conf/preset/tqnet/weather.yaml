# @package _global_
# The authors' published settings.
batch_size: 64

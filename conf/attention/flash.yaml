_target_: varicast.layers.kernels.exact.FlashAttention
_partial_: true

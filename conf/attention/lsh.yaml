_target_: varicast.layers.kernels.lsh.LshAttention
_partial_: true

_target_: varicast.layers.kernels.flow.FlowAttention
_partial_: true

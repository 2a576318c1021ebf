_target_: varicast.layers.kernels.exact.FullAttention
_partial_: true
dropout: ${oc.select:model.dropout,0.0}

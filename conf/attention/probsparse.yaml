# The model supplies model.factor.
_target_: varicast.layers.kernels.probsparse.ProbSparseAttention
_partial_: true

_target_: varicast.models.itransformer.InvertedTransformer
d_model: 512
n_heads: 8
e_layers: 2
d_ff: 2048
dropout: 0.1
activation: gelu
use_norm: true

_target_: varicast.models.crossformer.Crossformer
seg_len: 12
factor: 3  # routers
d_model: 512
n_heads: 8
e_layers: 2
d_ff: 2048
dropout: 0.1

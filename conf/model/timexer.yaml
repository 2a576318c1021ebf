_target_: varicast.models.timexer.TimeXer
patch_len: 16
d_model: 256
n_heads: 8
e_layers: 1
d_ff: 2048
dropout: 0.1

_target_: varicast.models.timesnet.TimesNet
d_model: 32
d_ff: 32
e_layers: 2
top_k: 5
num_kernels: 6
dropout: 0.1
embed: timeF

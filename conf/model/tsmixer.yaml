_target_: varicast.models.tsmixer.TSMixer
form: library
d_model: 512
e_layers: 2
dropout: 0.1

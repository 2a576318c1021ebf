_target_: varicast.layers.ablations.BlockAblation
across_variates: null
along_time: ffn

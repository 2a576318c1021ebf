_target_: varicast.layers.ablations.BlockAblation
across_variates: ffn
along_time: attention

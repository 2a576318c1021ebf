_target_: varicast.layers.ablations.BlockAblation
across_variates: attention
along_time: attention

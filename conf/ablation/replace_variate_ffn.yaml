_target_: varicast.models.ablations.BlockAblation
across_variates: ffn
along_time: attention

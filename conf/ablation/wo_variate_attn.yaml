_target_: varicast.models.ablations.BlockAblation
across_variates: null
along_time: ffn

_target_: varicast.models.ablations.BlockAblation
across_variates: attention
along_time: null

_target_: varicast.layers.ablations.Baseline

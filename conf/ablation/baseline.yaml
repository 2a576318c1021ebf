_target_: varicast.models.ablations.Baseline

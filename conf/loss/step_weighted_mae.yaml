_target_: varicast.training.losses.StepWeightedL1Loss

_target_: varicast.training.losses.SpectralLoss

_target_: torch.nn.HuberLoss
delta: ${huber_delta}

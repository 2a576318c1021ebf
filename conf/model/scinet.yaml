_target_: varicast.models.scinet.SCINet
depth: 4
stacks: 1

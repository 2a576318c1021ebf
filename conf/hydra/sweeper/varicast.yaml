_target_: hydra_plugins.varicast_plugins.sweeper.VaricastSweeper
params: null

# @package _global_
# No published settings: the defaults of config.yaml and of the model apply.
{}

"""Which device a run gets, how much memory is free, and how much a model needs."""

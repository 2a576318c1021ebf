_target_: varicast.models.naive.Naive

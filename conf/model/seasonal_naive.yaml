_target_: varicast.models.naive.SeasonalNaive

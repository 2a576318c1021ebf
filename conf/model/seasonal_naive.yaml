_target_: varicast.models.seasonal_naive.SeasonalNaive

_target_: varicast.models.arima.Arima
order: [2, 1, 1]
max_rows: 10000  # the latest of the training split

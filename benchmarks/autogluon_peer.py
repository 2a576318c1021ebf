"""AutoGluon's side of benchmarks.pretrained, which runs it in a folder that holds the tables."""

import sys

import pandas as pd
from autogluon.timeseries import TimeSeriesDataFrame, TimeSeriesPredictor

# Its preset `high_quality`, without the two models that bring other pretrained weights.
MODELS = (
    "SeasonalNaive",
    "AutoETS",
    "DynamicOptimizedTheta",
    "RecursiveTabular",
    "DirectTabular",
    "TemporalFusionTransformer",
    "DeepAR",
)


def main(weights, horizon, season, windows):
    def read(name):
        return TimeSeriesDataFrame(pd.read_parquet(name))

    known = list(read("future0").columns)
    predictor = TimeSeriesPredictor(
        prediction_length=int(horizon),
        known_covariates_names=known,
        quantile_levels=[0.1, 0.5, 0.9],
        eval_metric="SQL",
        eval_metric_seasonal_period=int(season),
        verbosity=1,
    )
    models = {name: {} for name in MODELS} | {"Chronos2": {"model_path": weights}}
    predictor.fit(read("past0"), hyperparameters=models)
    if len(predictor.model_names()) <= len(models):  # it goes on without a model that fails
        sys.exit(f"Only these were trained: {predictor.model_names()}")
    predictor.persist()
    for index in range(int(windows)):
        future = read(f"future{index}") if known else None
        forecast = predictor.predict(read(f"past{index}"), future)
        pd.DataFrame(forecast).reset_index().to_parquet(f"forecast{index}")


if __name__ == "__main__":
    main(*sys.argv[1:])

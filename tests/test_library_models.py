"""chronos, ets, theta and lightgbm, and what the frame does for them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import settings, split_dataset

import varicast
from varicast.errors import UserError
from varicast.evaluation.backtest import backtest
from varicast.inference.checkpoint import Checkpoint
from varicast.models import chronos
from varicast.models.base import extras
from varicast.reporting.results import Results
from varicast.reporting.runs import Runs
from varicast.runs.folder import read_records

SEASON = np.array([0, 1, 3, 6, 4, 2, -2, -5, -4, -3, -1, -1.0])


def monthly(values, **columns):
    dates = pd.date_range("2000", periods=len(values), freq="MS")
    return pd.DataFrame({"date": dates, "y": values, **columns})


def noise(rows, deviation=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, rows)


def fitted(frame, *overrides):
    common = ["pred_len=6", "dataset.target=y", "dataset.max_windows=4", "logger=none"]
    record = varicast.train([*common, *overrides], data=frame)
    return record, varicast.Forecaster.load(record["folder"])


def package_forecast(name, frame, steps):
    """The package's quantiles [3, steps] of `y`, given `other` and the known column `price`."""
    from chronos import BaseChronosPipeline

    frame = frame.assign(item_id="a").rename(columns={"date": "timestamp"})
    found = BaseChronosPipeline.from_pretrained(name).predict_df(
        frame[:-steps],
        frame[-steps:].drop(columns=["y", "other"]),
        target="y",
        prediction_length=steps,
        quantile_levels=[0.1, 0.5, 0.9],
    )
    return found[["0.1", "0.5", "0.9"]].to_numpy().T


@pytest.fixture
def shop():
    """With a gap, a second variate, and a known column that runs six months past the rest."""
    price = 5 + noise(126, seed=1)
    frame = monthly(100 + np.resize(SEASON, 126) - 4 * price + noise(126, 0.1), price=price)
    frame["other"] = noise(126, seed=2)
    frame.loc[[*range(120, 126)], ["y", "other"]] = frame.loc[110, "y"] = np.nan
    return frame


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_chronos_equals_its_package(shop, tiny_chronos, real):
    name = "amazon/chronos-2" if real else str(tiny_chronos)
    try:
        record, forecaster = fitted(
            shop, "model=chronos", f"model.name={name}", "dataset.future=price"
        )
    except UserError as error:
        if real and "Cannot get the weights" in str(error):
            pytest.skip(str(error))
        raise
    expected = package_forecast(name, shop, 6)
    assert forecaster.predict()["y"].to_numpy() == pytest.approx(expected[1], abs=2e-3)
    stored = torch.load(Path(record["folder"], "best.ckpt"), weights_only=True)
    assert stored["weights"] == {}
    assert len(stored["model"]["revision"]) == 40
    assert record["config"]["model"]["revision"] == stored["model"]["revision"]
    if real:
        assert record["test"]["mase"] < 0.3 * record["seasonal_naive"]["mase"]


def test_chronos_forecasts_no_window_twice(shop, tiny_chronos, monkeypatch):
    seen, forward = [], chronos.Chronos.forward

    def counted(self, batch):
        seen.extend(batch.position.tolist())
        return forward(self, batch)

    monkeypatch.setattr(chronos.Chronos, "forward", counted)
    record, _ = fitted(shop, "model=chronos", f"model.name={tiny_chronos}")
    assert len(seen) == len(set(seen)) == 8
    assert (record["val"]["windows"], record["test"]["windows"]) == (4, 4)
    assert "at most 4 evenly spaced windows" in record["notes"][0]


def test_chronos_refuses_other_weights_in_its_folder(shop, tiny_chronos):
    shutil.copytree(tiny_chronos, "weights")
    record, _ = fitted(shop, "model=chronos", "model.name=weights")
    with Path("weights/config.json").open("a") as file:
        file.write(" ")
    with pytest.raises(UserError, match="are not those of revision"):
        varicast.Forecaster.load(record["folder"])
    assert fitted(shop, "model=chronos", "model.name=weights")[0]["id"] != record["id"]


def test_a_finetuned_chronos_keeps_its_own_weights(shop, tiny_chronos):
    model = ["model=chronos", f"model.name={tiny_chronos}", "dataset.future=price"]
    before, zero_shot = fitted(shop, *model)
    first = zero_shot.predict()
    tuning = ["model.finetune=true", "optimizer.lr=1e-2", "trainer.limit_train_batches=8"]
    after, tuned = fitted(shop, *model, *tuning)
    assert after["params"] > 0 == before["params"]
    assert after["test"]["mae"] < before["test"]["mae"]
    assert backtest(Checkpoint.load(after["folder"]))["test"]["mae"] == pytest.approx(
        after["test"]["mae"], rel=1e-4
    )
    assert not tuned.predict().equals(first)
    assert zero_shot.predict().equals(first)


def test_a_univariate_checkpoint_of_chronos(shop):
    from chronos.chronos_bolt import ChronosBoltModelForForecasting, ChronosBoltPipeline
    from transformers import T5Config

    own = {"context_length": 256, "prediction_length": 8, "quantiles": [0.1, 0.5, 0.9]}
    own |= {"input_patch_size": 16, "input_patch_stride": 16, "use_reg_token": True}
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    kind = {"chronos_pipeline_class": "ChronosBoltPipeline", "decoder_start_token_id": 0}
    net = ChronosBoltModelForForecasting(T5Config(**sizes, **kind, chronos_config=own)).eval()
    net.save_pretrained("bolt")
    _, forecaster = fitted(shop, "model=chronos", "model.name=bolt")
    expected = ChronosBoltPipeline(net).predict(torch.tensor(shop["y"][:120].to_numpy()), 6)
    assert forecaster.predict()["y"].to_numpy() == pytest.approx(expected[0, 1].numpy(), abs=1e-2)
    with pytest.raises(UserError, match="cannot use known-future"):
        fitted(shop, "model=chronos", "model.name=bolt", "dataset.future=price")


@pytest.mark.parametrize("name", ["chronos", "ets", "theta", "lightgbm"])
def test_a_missing_extra_is_named(name, cli, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    code, _, err = cli("train", f"model={name}")
    assert (code, err.count("\n")) == (2, 1)
    assert f'pip install "varicast[{name}]"' in err


@pytest.mark.parametrize("name", ["ets", "theta", "lightgbm"])
def test_season_and_known_column_are_learned_across_a_gap(name, shop):
    record, forecaster = fitted(shop, f"model={name}", "dataset.future=price")
    found = forecaster.predict(level=80)
    truth = 100 + SEASON[:6] - 4 * shop["price"][120:].to_numpy()
    assert np.abs(found["y"] - truth).mean() < 1  # without the price, it would be about 3
    assert ((found["y_lo80"] < found["y"]) & (found["y"] < found["y_hi80"])).all()
    again = backtest(Checkpoint.load(record["folder"]))["test"]
    assert again["mae"] == pytest.approx(record["test"]["mae"], rel=1e-4)


def test_ets_follows_a_growing_season():
    truth = 50 * 1.01 ** np.arange(126) * (1 + np.resize(SEASON, 126) / 20)
    _, forecaster = fitted(monthly(truth[:120] * (1 + noise(120, 0.003))), "model=ets")
    assert forecaster.predict()["y"].to_numpy() == pytest.approx(truth[120:], rel=0.02)


def test_theta_equals_statsmodels():
    from statsmodels.tsa.forecasting.theta import ThetaModel

    values = 50 + np.resize(SEASON, 120) + noise(120).cumsum()
    expected = ThetaModel(values, period=12).fit().forecast(6).to_numpy()
    found = fitted(monthly(values), "model=theta")[1].predict()
    assert found["y"].to_numpy() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["chronos", "ets", "theta", "lightgbm"])
def test_a_ragged_panel_and_each_series_alone(name, tiny_chronos):
    series = {
        "long": 20 + np.resize(SEASON, 90) + noise(90),
        "short": 500 + 10 * noise(40, seed=1),
        "constant": np.full(60, 7.0),
        "sparse": 3.0 * (noise(60, seed=2) > 1),
        "new": np.array([4.0, 6.0]),
    }
    frame = pd.concat(
        pd.DataFrame({"unique_id": key, "ds": range(len(y)), "y": y, "kind": key[0]})
        for key, y in series.items()
    )
    own = [f"model.name={tiny_chronos}"] * (name == "chronos")
    _, forecaster = fitted(frame, f"model={name}", *own, "dataset.period=12", "dataset.static=kind")
    found = forecaster.predict(level=80).set_index("unique_id")
    assert found.shape == (5 * 6, 4) and found.notna().all(axis=None)
    assert found.loc["constant", "y"].to_numpy() == pytest.approx(7, abs=0.1)
    alone = forecaster.predict(frame[frame["unique_id"] == "short"])
    assert alone["y"].to_numpy() == pytest.approx(found.loc["short", "y"].to_numpy(), rel=1e-5)


def test_a_long_context_takes_fewer_rows_later(shop):
    record, forecaster = fitted(shop[["date", "y"]], "model=lightgbm")
    assert record["seq_len"] > 120
    assert forecaster.predict(shop[80:120])["y"].between(70, 90).all()


def test_bounded_windows_are_shared_and_follow_no_season():
    def scored(*overrides):
        data = split_dataset("dataset.rows=4915", "pred_len=24", *overrides)
        return data.splits["test"].origins

    every, few = scored(), scored("dataset.max_windows=40")
    assert (len(every), len(few)) == (960, 40)  # a stride of 24 would meet one hour of the day
    assert ((few - every[0]) // 24).tolist() == list(range(40))
    assert len(set(few % 24)) > 20
    assert scored("model=ets", "seq_len=2048", "dataset.max_windows=40").tolist() == few.tolist()
    assert scored("model=lightgbm", "seq_len=8000").tolist() == every.tolist()


@pytest.mark.parametrize(("limits", "rows"), [(("auto", "null"), 1), ((3, 3), 1), ((3, "null"), 2)])
def test_models_share_a_row_only_on_the_same_windows(shop, limits, rows):
    """Their look-backs differ. `auto` leaves no window of so short a file out."""
    for name, most in zip(("theta", "seasonal_naive"), limits, strict=True):
        fitted(shop[["date", "y"]], f"model={name}", f"dataset.max_windows={most}")
    results = Results(Runs(read_records(Path("multirun_outputs"))))
    assert (len(results.chosen), results.chosen.groupby(results.row).ngroups) == (2, rows)


def test_benchmarks_score_every_window_at_their_look_back():
    config = settings("model=chronos", "dataset=etth1")
    assert (config.dataset.max_windows, config.context, config.seq_len) == (None, None, 96)

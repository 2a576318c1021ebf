"""One model for many series."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import OWN_MODELS, make_model, split_dataset, use_model
from pytest import approx

from varicast import Forecaster, UserError
from varicast.batch import Prediction
from varicast.evaluation.backtest import backtest
from varicast.layers.attention import SelfAttention
from varicast.layers.kernels.exact import FullAttention
from varicast.models.base import as_model

DAYS = pd.date_range("2024-01-01", periods=140)
# Each series' first day and the day after its last.
LIVES = {"old": (0, 140), "big": (0, 140), "late": (0, 138), "gone": (0, 60), "young": (128, 140)}
SHORT = ["seq_len=28", "pred_len=7"]
NETWORK = ["model=itransformer_plus", "model.d_model=16", "model.d_ff=16", "precision=32"]


@pytest.fixture
def shop():
    rng = np.random.default_rng(0)
    parts = []
    for item, (first, stop) in LIVES.items():
        level = 1e6 if item == "big" else 10
        sales = (level * (3 + DAYS.day_of_week + rng.normal(0, 0.3, 140))).to_numpy().round(1)
        parts.append(pd.DataFrame({"item": item, "date": DAYS, "sales": sales})[first:stop])
    return pd.concat(parts, ignore_index=True)


def load(record):
    return Forecaster.load(record["folder"])


def predict(record, *data, **options):
    with pytest.warns(UserWarning, match="1 series that ended long before the rest: gone"):
        return load(record).predict(*data, **options)


def test_every_live_series_goes_on_from_its_own_end(train_on, shop, cli):
    record = train_on(shop, *SHORT)
    newcomer = pd.DataFrame({"item": "=new", "date": DAYS[-2:], "sales": [5.5, 6.5]})
    grown = pd.concat([shop, newcomer])
    found = predict(record, grown.sample(frac=1, random_state=0), level=80)
    assert list(found) == ["item", "date", "sales", "sales_lo80", "sales_hi80"]
    last = grown[grown.item != "gone"].groupby("item").last()
    first = found.groupby("item").first()
    assert (first.date - last.date == pd.Timedelta(days=1)).all()
    assert (first.sales.to_dict(), len(found)) == (last.sales.to_dict(), 5 * 7)
    pd.testing.assert_frame_equal(predict(record, level=80), predict(record, shop, level=80))

    assert cli("analyze", record["folder"])[0] == 0
    grown.to_csv("data.csv", index=False)
    for _ in range(2):
        code, _, err = cli("forecast", record["folder"], "--out", "next.csv")
        assert (code, "gone" in err) == (0, True)
    assert set(pd.read_csv("next.csv").item) == {"'=new", "old", "big", "late", "young"}


def test_windows_are_padded_masked_and_cut_at_shared_times(shop):
    shop.to_csv("shop.csv", index=False)
    data = split_dataset("dataset=csv", "dataset.path=shop.csv", *SHORT)
    panel, spans = data.series, []
    for windows in (data.train, data.val, data.test):
        times = []
        for batch, truth in windows.batches():
            origins = windows.store.origins(batch).numpy()
            rows = (origins[:, None] + np.arange(7))[~truth[..., 0].isnan().numpy()]
            times += list(panel.times[rows])
            assert (batch.observed.sum((1, 2)) == batch.position.clamp(max=28)).all()
            deviation = windows.store.scaler.deviation[batch.series]
            change = (truth[:, 0] - batch.past[:, -1]).numpy()
            expected = (panel.values[origins] - panel.values[origins - 1]) / deviation
            assert change == approx(expected, abs=1e-5)
        spans.append((min(times), max(times)))
    assert [DAYS.get_loc(time) for span in spans for time in span] == [7, 97, 98, 111, 112, 139]


def test_series_are_scaled_one_by_one(train_on, shop):
    record = train_on(shop, *SHORT, *use_model("Zero"))
    found = predict(record).groupby("item").sales.first()
    means = shop[shop.date < DAYS[98]].groupby("item").sales.mean().drop("gone")
    assert found.drop("young").to_dict() == approx(means.to_dict())
    assert found["young"] == approx(shop.sales[shop.item == "young"].mean())


def test_no_series_future_informs_training_or_validation(train_on, shop):
    options = [*SHORT, *NETWORK, "trainer.max_steps=5"]
    changed = shop.assign(sales=shop.sales.where(shop.date < DAYS[112], shop.sales * 3))
    before, after = (train_on(frame, *options) for frame in (shop, changed))
    assert before["val"] == after["val"]
    assert before["test"] != after["test"]


def test_integer_clocks_are_split_and_forecast_from_their_own_ends(train_on):
    lengths = {"a": 40, "b": 200, "c": 8}
    frame = pd.concat(
        pd.DataFrame({"unique_id": name, "ds": range(1, n + 1), "y": np.arange(n) ** 2.0})
        for name, n in lengths.items()
    )
    record = train_on(frame, "seq_len=16", "pred_len=2", "dataset.split=[1,2,2]")
    assert (record["val"]["windows"], record["test"]["windows"]) == (2, 2)  # c is too young
    errors = [(n - 2) ** 2 + (n - 1) ** 2 - 2 * (n - 3) ** 2 for n in (40, 200)]
    assert record["test"]["original"]["mae"] == approx(sum(errors) / 4, rel=1e-4)
    first = load(record).predict().groupby("unique_id").first()
    assert first.ds.to_dict() == {name: n + 1 for name, n in lengths.items()}


def test_scale_free_scores_equal_their_definitions(train_on, shop, cli):
    shop["visits"] = np.random.default_rng(1).poisson(0.7, len(shop))
    shop.loc[[20, 135], "sales"] = np.nan
    record = train_on(shop, *SHORT, "model=seasonal_naive")
    assert backtest(load(record).checkpoint)["test"] == record["test"]
    assert cli("evaluate", record["folder"], "--out", "back.csv")[0] == 0
    back, cells = pd.read_csv("back.csv", parse_dates=["date"]), []
    for row in back.itertuples():
        origin = row.date - pd.Timedelta(days=row.steps_ahead - 1)
        earlier = shop[(shop.item == row.item) & (shop.date < origin)]
        for target in ("sales", "visits"):
            guess, truth = getattr(row, target), getattr(row, f"{target}_true")
            error, scale = abs(guess - truth), earlier[target].diff(7).abs().mean()
            smape = 2 * error / (abs(guess) + abs(truth)) if error else 0
            cells.append((row.item, target, error / scale if scale else np.nan, smape))
    cells = pd.DataFrame(cells, columns=["item", "target", "mase", "smape"])

    def means(table):
        return approx(table[["mase", "smape"]].mean().to_dict(), rel=1e-4)

    def own(scores):
        return {name: scores[name] for name in ("mase", "smape")}

    assert own(record["test"]) == own(record["seasonal_naive"]) == means(cells)
    assert own(record["test"]["by_target"]["visits"]) == means(cells[cells.target == "visits"])
    table = pd.read_csv(Path(record["folder"], "scores.csv")).set_index(["item", "target"])
    assert own(table.loc["big", "sales"]) == means(cells.query("item == 'big' & target == 'sales'"))


def test_pinball_loss_by_hand(train_on):
    """Validation errors of 1 to 12 give those radii, and in test the slope is 2."""
    frame = pd.DataFrame({"y": np.r_[np.arange(160.0), 159 + 2 * np.arange(1, 13)]})
    record = train_on(frame, "dataset.split=[140,20,12]")
    # With y = 2r, the quantiles -r, 0 and r lose 0.3r, r and 0.9r.
    assert record["test"]["pinball"] == approx(2 * 2.2 / 3 * 6.5, rel=1e-4)
    assert record["test"]["mase"] == approx(13, rel=1e-4)


def test_a_grown_panel_is_scored_after_the_shared_cut_off(train_on, shop):
    stored = load(train_on(shop[shop.date < DAYS[120]], *SHORT)).checkpoint
    backtest(stored, shop, Path("back.csv"))
    back = pd.read_csv("back.csv", parse_dates=["date"])
    assert (back.date.min(), set(back.item)) == (DAYS[96], {"old", "big", "late", "young"})


def test_attributes_and_categories_reach_the_model(train_on):
    """Only its kind tells how a series answers an offer."""
    rng, parts = np.random.default_rng(0), []
    for number in range(24):
        kind, offer = ["up", "down"][number % 2], rng.choice(["none", "flyer"], 61)
        sales = 10 + np.where(offer == "flyer", 1, -1) * (1 if kind == "up" else -1)
        columns = {"kind": kind, "floor": number, "offer": offer, "sales": sales}
        parts.append(
            pd.DataFrame({"store": number // 6, "item": number % 6, "date": DAYS[:61]} | columns)
        )
    frame = pd.concat(parts, ignore_index=True)
    known = frame.assign(sales=frame.sales.mask(frame.date == DAYS[60]))
    options = ["dataset.id_column=[store,item]", "dataset.static=[kind,floor]", "seq_len=16"]
    options += ["dataset.future=offer", "pred_len=1"]
    record = train_on(
        known,
        *options,
        *NETWORK,
        "model.views=[raw]",
        "optimizer.lr=0.02",
        "model.dropout=0",
        "optimizer.averaging=0",
    )
    assert record["test"]["mse"] < 0.3
    found = load(record).predict(known.assign(store=known.store + 10))
    assert list(found) == ["store", "item", "date", "sales"]
    with pytest.raises(UserError, match="never saw counts as empty"):
        load(record).predict(known.assign(offer=known.offer.mask(known.sales.isna(), "tv")))
    with pytest.raises(UserError, match="cannot use static"):
        train_on(frame, *options[:2], "model=dlinear")


@pytest.mark.parametrize("name", OWN_MODELS)
def test_every_model_takes_a_panels_batch(shop, name):
    shop.to_csv("shop.csv", index=False)
    overrides = [
        "dataset=csv",
        "dataset.path=shop.csv",
        "seq_len=24",
        "pred_len=8",
        f"model={name}",
    ]
    data = split_dataset(*overrides, "batch_size=2")
    model = as_model(make_model(data.shape, *overrides))
    model.estimate(*data.training_rows())
    with torch.no_grad():
        forecast = Prediction.of(model(next(iter(data.train.batches()))[0])).point
    assert (forecast.shape[1:], bool(forecast.isfinite().all())) == ((8, 1), True)


def test_short_rising_series_do_not_teach_a_return_to_the_mean(train_on):
    rng = np.random.default_rng(0)
    frame = pd.concat(
        pd.DataFrame({"unique_id": f"s{n}", "ds": range(30), "y": rng.normal(1, 1, 30).cumsum()})
        for n in range(100)
    )
    options = [
        "model=dlinear",
        "seq_len=8",
        "pred_len=4",
        "optimizer.lr=0.02",
        "trainer.max_epochs=2",
    ]
    record = train_on(frame, *options)
    assert record["test"]["mase"] < record["naive"]["mase"]


def test_a_horizon_with_a_closed_day_a_launch_and_a_delisting(train_on, shop):
    frame = shop.assign(promo=shop.index % 2)[shop.item.isin(["old", "big", "late"])]
    options = [*SHORT, *NETWORK, "dataset.future=promo", "trainer.max_steps=1"]
    forecaster = load(train_on(frame, *options))
    ahead = pd.DataFrame({"date": pd.date_range(DAYS[-1], periods=8)[1:], "promo": 1}).drop(2)
    planned = [ahead.assign(item=name) for name in ("old", "big", "launch")]
    with pytest.warns(UserWarning) as caught:
        found = forecaster.predict(pd.concat([frame, *planned]))
    said = " ".join(str(warning.message) for warning in caught)
    assert all(words in said for words in ("typical one: launch", "value: late", "at 1 of the"))
    by_item = found.pivot(index="date", columns="item", values="sales")
    assert (list(by_item), by_item.index[0], len(by_item)) == (
        ["big", "launch", "old"],
        ahead.date[0],
        7,
    )
    assert by_item.launch.mean() == approx(by_item.big.mean(), rel=0.1)
    with pytest.raises(UserError, match="needs promo of old"):
        forecaster.predict(pd.concat([frame, planned[0].drop(4), planned[1]]))


def test_a_lone_token_gets_what_attention_would_give_it():
    layer, token = SelfAttention(8, 2, FullAttention(0.5)).eval(), torch.randn(3, 1, 8)
    torch.testing.assert_close(layer(token), layer(token.expand(-1, 2, -1))[:, :1])

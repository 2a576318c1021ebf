import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import data_module, settings, split_dataset
from pytest import approx

from varicast import UserError
from varicast.data import calendar
from varicast.data.sources import load
from varicast.data.splits import borders, make_splits

# dataset: rows, look-back, then the published windows at its first and its last horizon
WINDOWS = {
    "etth1": (17420, 96, (8449, 2785, 2785), (7825, 2161, 2161)),
    "etth2": (17420, 96, (8449, 2785, 2785), (7825, 2161, 2161)),
    "ettm1": (69680, 96, (34369, 11425, 11425), (33745, 10801, 10801)),
    "ettm2": (69680, 96, (34369, 11425, 11425), (33745, 10801, 10801)),
    "exchange": (7588, 96, (5120, 665, 1422), (4496, 41, 798)),
    "weather": (52696, 96, (36696, 5175, 10444), (36072, 4551, 9820)),
    "ecl": (26304, 96, (18221, 2537, 5165), (17597, 1913, 4541)),
    "traffic": (17544, 96, (12089, 1661, 3413), (11465, 1037, 2789)),
    "solar": (52560, 96, (36601, 5161, 10417), (35977, 4537, 9793)),
    "pems03": (26208, 96, (15617, 5135, 5135), (15533, 5051, 5051)),
    "pems04": (16992, 96, (10088, 3291, 3292), (10004, 3207, 3208)),
    "pems07": (28224, 96, (16827, 5538, 5538), (16743, 5454, 5454)),
    "pems08": (17856, 96, (10606, 3464, 3465), (10522, 3380, 3381)),
    "ili": (966, 128, (525, 74, 170), (489, 38, 134)),
    "jena": (420551, 96, (294194, 41961, 84015), (293570, 41337, 83391)),
}


def read(*overrides):
    config = settings(*overrides)
    return load(config.dataset, config.data_folder)


@pytest.mark.parametrize("name", WINDOWS)
def test_published_window_counts(name):
    rows, seq_len, *counts = WINDOWS[name]
    dataset = settings(f"dataset={name}").dataset
    for horizon, expected in zip((dataset.horizons[0], dataset.horizons[-1]), counts, strict=True):
        splits = make_splits(rows, dataset, seq_len, horizon)
        assert tuple(len(split.origins) for split in splits.values()) == expected


def test_borders_use_exact_arithmetic():
    assert borders(90, settings().dataset) == (63, 72, 90)


@pytest.mark.parametrize(
    ("name", "shape", "last_time"),
    [
        ("etth1", (17420, 7), "2018-06-26 19:00"),
        ("etth2", (17420, 7), "2018-06-26 19:00"),
        ("ettm1", (69680, 7), "2018-06-26 19:45"),
        ("ettm2", (69680, 7), "2018-06-26 19:45"),
        ("weather", (52696, 21), "2021-01-01"),
        ("exchange", (7588, 8), "2010-10-10"),
        ("ili", (966, 7), "2020-06-30"),
        ("los_loop", (2016, 207), None),
    ],
)
def test_real_benchmarks(real_file, name, shape, last_time):
    real_file(settings(f"dataset={name}").dataset.path)
    series, _, notes, _ = read(f"dataset={name}")
    assert series.values.shape == shape
    assert not notes  # the checksum is the published one
    if last_time:
        assert series.times[-1] == pd.Timestamp(last_time)
    else:
        assert (series.times, series.values.mean()) == (None, approx(58.891443))


def test_scaler_sees_training_rows_only(real_file):
    real_file("ETT-small/ETTh1.csv")
    scaler = split_dataset("dataset=etth1").scaler
    assert (scaler.mean[-1], scaler.deviation[-1]) == approx((17.128262, 9.176491), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "file", "shape"),
    [("ecl", "electricity", (55, 321)), ("traffic", "traffic", (25, 862))],
)
def test_wide_samples(real_file, name, file, shape):
    series, _, notes, _ = read(
        f"dataset={name}", f"dataset.path='{real_file(f'formats/{file}.csv')}'"
    )
    assert (series.values.shape, series.columns[-1]) == (shape, "OT")
    assert "not the published file" in notes[0]


def test_bare_matrix(real_file):
    Path("solar.txt").write_bytes(
        gzip.decompress(real_file("formats/exchange_rate.txt.gz").read_bytes())
    )
    real_file("exchange_rate/exchange_rate.csv")
    matrix = read("dataset=solar", "dataset.path=solar.txt", "data_dir=.").series
    assert matrix.times is None
    assert matrix.values[:, [0, 1, 2, 3, 4, 5, 7, 6]] == approx(
        read("dataset=exchange").series.values
    )


def test_jena_sample(real_file):
    series = read(
        "dataset=jena", f"dataset.path='{real_file('formats/jena_climate_2009_2016.csv')}'"
    ).series
    assert series.times[144] == pd.Timestamp("2009-01-02 00:10")
    assert series.values[:, series.columns.index("T (degC)")].mean() == approx(-3.780895, abs=1e-6)


def test_jena_with_quoted_header_and_missing_wind():
    Path("j.csv").write_text(
        '"Date Time","T (degC)","wv (m/s)"\n02.01.2009 00:10:00,-8.40,-9999.00\n'
    )
    assert read("dataset=jena", "dataset.path=j.csv", "data_dir=.").series.values.tolist() == [
        [-8.4, 0]
    ]


def test_pems_takes_flow_and_fills_within_each_split():
    data = np.random.default_rng(0).normal(size=(100, 2, 3))
    data[[10, 60], 0, 0] = np.nan
    np.savez("p.npz", data=data)
    module = split_dataset(
        "dataset=pems04", "dataset.path=p.npz", "data_dir=.", "seq_len=4", "pred_len=2"
    )
    batch, _ = module.store.gather(torch.tensor([12, 64]))
    past = module.scaler.undo(batch.past.numpy())[..., 0]
    assert past[0] == approx(data[[8, 9, 9, 11], 0, 0], abs=1e-6)
    assert past[1] == approx(data[[61, 61, 62, 63], 0, 0], abs=1e-6)  # row 59 is a training row
    assert batch.past_calendar.shape == (2, 4, 0)


def test_arrays_are_never_unpickled():
    np.savez("p.npz", data=np.full((9, 2, 1), None))
    with pytest.raises(UserError, match="not a NumPy archive"):
        read("dataset=pems03", "dataset.path=p.npz", "data_dir=.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,a\n2024-01-01,1\n2024-01-02,\n", "row 2 of column a is empty"),
        ("date,a\n2024-01-01,inf\n", "row 1 of column a is 'inf'"),
        ("date,a\n01/02/2024,1\n", "not a time of the form"),
        ("date,a\n2024-01-01,1,5\n", "Cannot read"),
        ("date;a\n2024-01-01;1\n", "use dataset=csv"),
        ("", "Cannot read"),
    ],
)
def test_a_damaged_benchmark_is_refused(text, message):
    Path("x.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read("dataset=weather", "data_dir=.", "dataset.path=x.csv")


@pytest.mark.parametrize(
    ("step", "time", "expected"),
    [
        ("h", "2016-07-01 00:00", (-0.5, 0.166667, -0.5, -0.001370)),
        ("3h", "2016-07-01 00:00", (-0.5, 0.166667, -0.5, -0.001370)),
        ("t", "2018-06-26 19:45", (0.262712, 0.326087, -0.333333, 0.333333, -0.017808)),
        ("15min", "2018-06-26 19:45", (0.262712, 0.326087, -0.333333, 0.333333, -0.017808)),
        ("W-MON", "2021-01-01", (-0.5, 0.5)),  # ISO week 53
        ("MS", "2021-12-01", (0.5,)),
        ("y", "2021-12-01", ()),
    ],
)
def test_calendar_features(step, time, expected):
    found = calendar.features(pd.DatetimeIndex([time]), calendar.feature_names(step))
    assert found[0].tolist() == approx(expected, abs=1e-6)


def test_windows_hold_the_right_rows_and_stay_in_their_split(frame_r):
    frame_r.to_csv("r.csv", index=False)
    module = data_module(
        "dataset=csv",
        "dataset.path=r.csv",
        "dataset.calendar=h",
        "seq_len=24",
        "pred_len=12",
        "batch_size=7",
    )
    data = module.dataset
    loaders = (module.train_dataloader(), module.val_dataloader(), data.test.batches())
    for loader, (first, end) in zip(loaders, ((24, 140), (140, 160), (160, 200)), strict=True):
        origins = []
        for batch, truth in loader:
            rows = batch.position.numpy()[:, None] + np.arange(-24, 12)
            window = data.scaler.undo(torch.cat([batch.past, truth], 1).numpy())
            assert window[..., 0] == approx(rows, abs=1e-4)
            hours = torch.cat([batch.past_calendar, batch.future_calendar], 1)[..., 0].numpy()
            assert (hours + 0.5) * 23 == approx(rows % 24, abs=1e-4)
            origins += batch.position.tolist()
        assert sorted(origins) == list(range(first, end - 11))


def test_synthetic_variates_lag_one_another():
    series = read("dataset=synthetic", "dataset.rows=2000", "dataset.variates=5").series
    assert series.values.shape == (2000, 5)
    frame = pd.DataFrame(series.values)
    assert max(range(24), key=lambda lag: frame[1].corr(frame[0].shift(lag))) == 6
    assert frame[0].autocorr(24) > frame[0].autocorr(12) + 0.5

"""Run folders of released formats must open in every later release. Never make them anew."""

import json
import shutil

import pandas as pd
import pytest
from helpers import ROOT

import varicast


@pytest.fixture
def run(tmp_path):
    [folder] = shutil.copytree(ROOT / "tests/stored/format1", tmp_path / "runs").glob("*_seed1-*")
    return folder


def test_it_forecasts_what_it_did(run):
    found = varicast.Forecaster.load(run).predict(level=80)
    expected = pd.read_csv(run.parent / "forecast.csv", parse_dates=["date"])
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4)


MODELS = ROOT / "tests/stored/format1_models"


@pytest.mark.parametrize("name", sorted(path.parent.name for path in MODELS.glob("*/forecast.csv")))
def test_every_model_forecasts_what_it_did(name):
    found = varicast.Forecaster.load(MODELS / name).predict(level=80)
    expected = pd.read_csv(MODELS / name / "forecast.csv", parse_dates=[0] * (name != "undated"))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4)


def test_it_is_scored_analysed_and_reported(run, cli):
    stored = json.loads((run / "result.json").read_bytes())
    assert cli("analyze", run)[0] == cli("report", run.parent)[0] == 0
    again = json.loads((run / "analysis/analysis.json").read_bytes())["errors"]["mse"]
    assert again == pytest.approx(stored["test"]["mse"], rel=1e-4)
    assert pd.read_csv(run.parent / "results.csv")["id"].tolist() == [stored["id"]]

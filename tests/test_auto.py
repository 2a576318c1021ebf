"""model=auto: its members, their weights, and what it saves."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT

import varicast
from varicast.errors import UserError
from varicast.evaluation.backtest import backtest
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.intervals import independent_horizons
from varicast.inference.weighting import fit_weights
from varicast.models import chronos, ets
from varicast.models.base import extras
from varicast.runs.folder import read_records

TASK = ["pred_len=6", "dataset.max_windows=6", "jobs=0", "logger=none", "trainer.max_steps=2"]
CHEAP = [
    "model=auto_local",
    *(f"model.candidates.{x}.prior=0" for x in ("lightgbm", "itransformer_plus")),
]


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    values = 50 + 10 * np.sin(np.arange(144) * np.pi / 6) + rng.normal(0, 1, 144)
    return pd.DataFrame({"month": pd.date_range("2010", periods=144, freq="MS"), "sold": values})


def member_folders():
    found = Path("multirun_outputs/default/members").glob("*/result.json")
    return {json.loads(path.read_bytes())["model"]: path.parent for path in found}


def test_auto_from_the_command_to_its_checkpoint(sales, tiny_chronos, cli, monkeypatch):
    seen, forward = [], chronos.Chronos.forward
    monkeypatch.setattr(
        chronos.Chronos, "forward", lambda self, x: seen.extend(x.position) or forward(self, x)
    )
    sales.to_csv("sales.csv", index=False)
    own = ["dataset=csv", "dataset.path=sales.csv", f"model.candidates.chronos.name={tiny_chronos}"]
    code, out, _ = cli("train", "model=auto", *own, *TASK)
    assert (code, len(seen)) == (0, 12)  # six windows of each split, once
    [record] = read_records(Path("multirun_outputs"))  # members are no runs of their own
    rows, folders = {row["model"]: row for row in record["members"]}, member_folders()
    assert (
        rows.keys()
        == folders.keys()
        == {"chronos", "ets", "theta", "lightgbm", "itransformer_plus"}
    )
    assert all(f"{name} " in out for name in rows) and "served" in out
    assert rows["chronos"]["weight"] == 0 < rows["chronos"]["prior"]  # its weights are random
    alone = json.loads((folders["ets"] / "result.json").read_bytes())["test"]
    assert rows["ets"]["test"] == pytest.approx(
        {key: alone[key] for key in rows["ets"]["test"]}, rel=1e-4
    )

    expected = sum(
        row["served_weight"] * varicast.Forecaster.load(folders[name]).predict()["sold"]
        for name, row in rows.items()
    )
    shutil.copy(Path(record["folder"], "best.ckpt"), "alone.ckpt")
    shutil.rmtree("multirun_outputs")
    found = varicast.Forecaster.load("alone.ckpt").predict(level=[80, 95])
    assert found["sold"].to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-3)
    assert (np.diff(found[["sold_lo95", "sold_lo80", "sold", "sold_hi80", "sold_hi95"]]) > 0).all()
    again = backtest(Checkpoint.load("alone.ckpt"))["test"]
    assert again["pinball"] == pytest.approx(record["test"]["pinball"], rel=1e-4)


def test_a_panel_with_a_known_column():
    rng = np.random.default_rng(0)
    frame = pd.concat(
        pd.DataFrame(
            {"unique_id": f"s{n}", "ds": range(rows), "promo": rng.random(rows) < 0.3, "n": n}
        )
        for n, rows in enumerate((40, 60, 75, 90))
    ).astype({"promo": int})
    frame["y"] = (10 * frame.pop("n") + 20 * frame["promo"] + rng.normal(5, 1, len(frame))).where(
        frame.groupby("unique_id").cumcount(ascending=False) >= 6
    )
    record = varicast.train(["model=auto_local", "dataset.future=promo", *TASK], data=frame)
    assert {row["status"] for row in record["members"]} == {"ok"}
    assert record["test"]["mase"] < 0.5 * record["naive"]["mase"]
    assert len(varicast.Forecaster.load(record["folder"]).predict().dropna()) == 4 * 6


def test_test_rows_change_no_scored_weight(sales):
    first = varicast.train([*CHEAP, *TASK], data=sales)
    sales.loc[125:, "sold"] += np.arange(19) ** 2
    second = varicast.train([*CHEAP, *TASK], data=sales)

    def weights(record, key):
        return {row["model"]: row[key] for row in record["members"]}

    assert (weights(first, "weight"), first["val"]) == (weights(second, "weight"), second["val"])
    assert weights(first, "served_weight") != weights(second, "served_weight")


def test_members_are_reused_and_a_failed_one_is_left_out(sales, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(ets.Ets, "extrapolate", lambda *_: 1 / 0)
        record = varicast.train([*CHEAP, *TASK], data=sales)
        with pytest.raises(UserError, match=r"Every member has failed\. ets: ZeroDivision"):
            varicast.train([*CHEAP, "model.candidates.theta.prior=0", *TASK], data=sales)
    assert [(x["model"], x.get("weight")) for x in record["members"]] == [
        ("theta", 1),
        ("ets", None),
    ]
    assert "ets is left out. ZeroDivisionError: division by zero" in record["notes"]
    written = (member_folders()["theta"] / "result.json").stat().st_mtime_ns
    record = varicast.train([*CHEAP, "model.candidates.theta.prior=0.2", *TASK], data=sales)
    assert {row["status"] for row in record["members"]} == {"ok"}
    assert (member_folders()["theta"] / "result.json").stat().st_mtime_ns == written


def test_no_member_starts_after_the_time_limit(sales):
    record = varicast.train([*CHEAP, *TASK, "time_limit=0.001"], data=sales)
    assert [(row["model"], row["status"]) for row in record["members"]] == [
        ("ets", "ok"),
        ("theta", "stopped"),
    ]
    with pytest.raises(UserError, match="time_limit=9 has no effect"):
        varicast.train("model=naive time_limit=9")


@pytest.mark.slow
def test_the_time_limit_stops_a_running_member(sales, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
    Path("pause-1-0").touch()  # the network waits in its first epoch for ever
    others = [f"model.candidates.{name}.prior=0" for name in ("lightgbm", "theta")]
    waits, started = "trainer.callbacks=[{_target_:helpers.Pause}]", time.monotonic()
    record = varicast.train(
        ["model=auto_local", *others, *TASK, waits, "jobs=2", "time_limit=5"], data=sales
    )
    assert [row["status"] for row in record["members"]] == ["ok", "stopped"]
    assert record["seconds"] <= time.monotonic() - started


@pytest.mark.parametrize("lacking", ["weights", "library"])
def test_without_pretrained_weights_auto_names_auto_local(lacking, cli, monkeypatch, tmp_path):
    if lacking == "library":
        monkeypatch.setattr(extras, "find_spec", lambda name: name != "chronos")
    code, _, err = cli("train", "model=auto", f"model.candidates.chronos.name={tmp_path}/none")
    assert (code, err.count("\n"), "model=auto_local" in err) == (2, 1, True)
    assert not Path("multirun_outputs").exists()


def test_weights_leave_the_prior_as_far_as_the_evidence_goes():
    noise = torch.randn(2, 1, 4000, generator=torch.Generator().manual_seed(0))
    errors, prior = (
        (noise * torch.tensor([2.0, 1]).view(2, 1, 1)).expand(2, 3, -1),
        torch.tensor([0.8, 0.2]),
    )
    first = [float(fit_weights(errors, prior, horizons)[0]) for horizons in (0.01, 2, 20, 1e5)]
    assert first == sorted(first, reverse=True)
    # With much evidence, independent errors are weighted by their inverse variances.
    assert (first[0], first[-1]) == pytest.approx((0.8, 0.2), abs=0.02)
    assert fit_weights(errors[..., :0], prior, 5).tolist() == pytest.approx([0.8, 0.2])


def test_overlapping_windows_count_once():
    assert independent_horizons(np.zeros(48, int), np.arange(100, 148), 24) == 2
    assert independent_horizons(np.arange(100), np.full(100, 60), 24) == 10

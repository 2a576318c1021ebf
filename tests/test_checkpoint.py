"""What `best.ckpt` survives, and what it refuses."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Zero, use_model
from pytest import approx
from torch import nn

import varicast
from varicast import Forecaster, UserError
from varicast.batch import DataShape, Prediction
from varicast.inference.model import build_model
from varicast.runs import migrate


@pytest.fixture
def checkpoint(train_on, frame_r):
    return Path(train_on(frame_r)["folder"], "best.ckpt")


def edit(path, change):
    stored = torch.load(path, weights_only=True)
    change(stored)
    torch.save(stored, path)


def test_forecasting_and_scoring_import_neither_lightning_nor_hydra(checkpoint):
    script = f"""
import sys
from varicast.cli import main
run = {str(checkpoint)!r}
assert main(["forecast", run]) == 0 and "clevercsv" not in sys.modules
assert main(["forecast", run, "--data", "data.csv"]) == 0
assert not {{"omegaconf", "matplotlib", "scipy", "sympy", "rich", "onnx"}} & sys.modules.keys()
assert main(["evaluate", run]) == 0
assert not {{"hydra", "pytorch_lightning", "lightning_fabric"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


CALL = {"_target_": "torch.save", "obj": 1, "f": "called"}


@pytest.mark.parametrize(
    "options",
    [
        CALL,
        {"_target_": "builtins.print"},
        {"_target_": "varicast.models.base.model.inspect.getfile"},
        {"_target_": "helpers.Zero", "x": [{"y": CALL}]},
        {"_target_": "helpers.Zero", "x": {"_target_": "pathlib.Path", "_partial_": True}},
    ],
)
def test_a_checkpoint_cannot_call_functions(checkpoint, options, capsys):
    edit(checkpoint, lambda stored: stored.update(model=options))
    with pytest.raises(UserError, match="only modules"):
        Forecaster.load(checkpoint)
    assert (Path("called").exists(), capsys.readouterr().out) == (False, "")


class Widths:
    def __init__(self, factor: int):
        self.factor = factor

    def __call__(self, width) -> tuple[nn.Module, nn.Module]:
        return nn.Linear(width, self.factor * width), nn.Linear(self.factor * width, width)


def assembled(shape, *, widths, act) -> nn.Module:
    first, second = widths(shape.seq_len)
    return nn.Sequential(first, act(inplace=False), second)


def test_parts_of_models_are_built():
    options = {
        "_target_": "test_checkpoint.assembled",
        "widths": {"_target_": "test_checkpoint.Widths", "factor": 3},
        "act": {"_target_": "torch.nn.LeakyReLU", "_partial_": True, "negative_slope": 0.5},
    }
    first, act, _ = build_model(options, DataShape(1, 4, 4))
    assert (first.out_features, act.negative_slope) == (12, 0.5)
    options["widths"]["factr"] = 1
    with pytest.raises(UserError, match=r"Did you mean model\.widths\.factor"):
        build_model(options, DataShape(1, 4, 4))


def test_moved_models_new_options_and_new_keys(checkpoint, monkeypatch):
    def age(stored):
        stored["model"] = {"_target_": "gone.Scripted"}
        stored["weights"] = {"weight": torch.zeros(()), "steps": torch.ones((), dtype=torch.long)}
        stored["dataset"]["gone"] = stored["dataset"].pop("max_gap")

    edit(checkpoint, age)
    monkeypatch.setitem(migrate.MOVED_TARGETS, "gone.Scripted", "helpers.Scripted")
    monkeypatch.setitem(migrate.ADDED_OPTIONS, "helpers.Scripted", {"offsets": [1.0]})
    assert Forecaster.load(checkpoint).predict().a[0] == approx(199 + 40.4135)
    edit(checkpoint, lambda stored: stored.update(format=99))
    with pytest.raises(UserError, match="newer varicast"):
        Forecaster.load(checkpoint)


def test_damage_inside_is_refused_and_trained_again(checkpoint, train_on, frame_r):
    whole, value = checkpoint.read_bytes(), np.float64(2990).tobytes()
    checkpoint.write_bytes(whole.replace(value, np.float64(2991).tobytes()))
    with pytest.raises(UserError, match="damaged"):
        Forecaster.load(checkpoint)
    assert Forecaster.load(train_on(frame_r)["folder"]).predict().b[0] == approx(2990)


def test_an_edited_model_warns_or_is_refused(train_on, frame_r, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(size, comment="", added=0):
        sys.modules.pop("editednet", None)
        Path("editednet.py").write_text(
            "import torch\nclass Net(torch.nn.Module):\n"
            "    def __init__(self, shape):\n        super().__init__()\n"
            f"        self.register_buffer('level', torch.zeros({size}, 1))  {comment}\n"
            f"    def forward(self, batch):\n        return batch.past[:, -12:] + {added}\n"
        )

    write(1)
    path = list(sys.path)
    run = train_on(frame_r, "model._target_=editednet.Net")["folder"]
    write(1, "# a comment")
    with warnings.catch_warnings(action="error"):
        Forecaster.load(run)
    assert sys.path == path
    write(1, added=1)
    with pytest.warns(UserWarning, match="editednet.Net has changed"):
        Forecaster.load(run)
    write(2)
    with pytest.raises(UserError, match="does not fit today's code"):
        Forecaster.load(run)


class Skewed(Zero):
    """Quantiles of the right shape for exponential noise, and five times too narrow."""

    quantile_levels = (0.1, 0.5, 0.9)

    def forward(self, batch):
        median = super().forward(batch) + np.log(2) - 1
        offsets = torch.tensor([-0.588, 0, 1.609]).view(3, 1, 1, 1) / 5
        return Prediction(median, median + offsets)


def test_a_models_quantiles_are_calibrated_into_asymmetric_intervals(train_on):
    frame = pd.DataFrame({"y": np.random.default_rng(0).exponential(size=12_000)})
    record = train_on(frame, *use_model("Zero"), "model._target_=test_checkpoint.Skewed")
    assert record["test"]["coverage"] == approx({"50": 0.5, "80": 0.8, "95": 0.95}, abs=0.04)
    first = varicast.Forecaster.load(record["folder"]).predict(level=80).iloc[0]
    assert (first.y_lo80, first.y_hi80) == (approx(0.105, abs=0.06), approx(2.303, abs=0.15))

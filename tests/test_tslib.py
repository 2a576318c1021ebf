"""`model=tslib`, with a small project that is laid out as the Time-Series-Library is."""

import sys
from pathlib import Path

import pytest
import torch
from helpers import TINY, make_model, random_batch
from torch.testing import assert_close

import varicast
from varicast.batch import DataShape
from varicast.errors import UserError

EMBED = """
from torch import nn

class Marks(nn.Linear):
    def __init__(self, freq, width):
        super().__init__({"h": 4, "t": 5, "d": 3}[freq], width)
"""
MODELS = """
from torch import nn
from layers.Embed import Marks

class Model(nn.Module):
    def __init__(self, configs, spare=3):
        super().__init__()
        self.hidden = nn.Linear(configs.seq_len, configs.width)
        self.out = nn.Linear(configs.width, configs.label_len + configs.pred_len)
        self.marks = Marks(configs.freq, configs.c_out)

    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec, mask=None):
        x_enc /= 2
        steps = x_enc.view(-1, *x_enc.shape[1:]).transpose(1, 2)
        return self.out(self.hidden(steps)).transpose(1, 2) + self.marks(x_mark_dec) + x_dec, None

class Spy(nn.Module):
    def __init__(self, configs):
        super().__init__()
        self.configs = configs

    def forward(self, *inputs):
        self.inputs = inputs
        return inputs[0].mul_(2)

class Silent(Spy):
    def forward(self, *inputs):
        return None

class OneStep(Spy):
    def forward(self, x_enc, *others):
        return x_enc[:, -1:]

class Pooled(Spy):
    def forward(self, x_enc, *others):
        return x_enc + x_enc.mean(0)
"""
OWN = ["model=tslib", "model.cls=models.Mine.Model", "model.width=5", *TINY]


@pytest.fixture(autouse=True)
def project():
    for name, text in (("layers/Embed.py", EMBED), ("models/Mine.py", MODELS)):
        Path(name).parent.mkdir()
        Path(name).write_text(text)
    yield
    forget()


def forget():
    for name in ("layers", "layers.Embed", "models", "models.Mine"):
        sys.modules.pop(name, None)


def spy(shape, *overrides, name="Spy"):
    return make_model(shape, "model=tslib", f"model.cls=models.Mine.{name}", *overrides)


def test_a_class_trains_forecasts_and_counts_in_the_checksum(cli):
    first = varicast.train(OWN)
    assert first["params"] == 25 * 5 + 6 * (12 + 8) + 5 * 6
    assert cli("forecast", first["folder"])[0] == 0
    forget()
    Path("layers/Embed.py").write_text(EMBED.replace("width)\n", "width, True)\n"))
    assert varicast.train(OWN)["id"] != first["id"]
    with pytest.warns(UserWarning, match="has changed"):
        varicast.Forecaster.load(first["folder"])


def test_further_fields_can_be_swept():
    records = varicast.sweep([*OWN[:2], "model.width=1,2", *TINY, "trainer.max_steps=1", "jobs=0"])
    assert records[1]["params"] - records[0]["params"] == 25 + 20


def test_the_inputs_are_the_librarys():
    shape = DataShape(3, 12, 4, ("x",) * 5, targets=(0,))
    model, batch = spy(shape, "dataset=etth2", "model.label_len=3"), random_batch(shape)
    past = batch.past.clone()
    assert_close(model(batch), 2 * past[:, -4:, :1])
    assert_close(batch.past, past)
    x_enc, x_mark_enc, x_dec, x_mark_dec = model.net.inputs
    assert_close(x_enc, 2 * past[..., [1, 2, 0]])
    assert_close(x_dec, torch.cat([past[:, -3:, [1, 2, 0]], torch.zeros(4, 4, 3)], 1))
    assert_close(x_mark_enc, batch.past_calendar)
    assert_close(x_mark_dec, torch.cat([batch.past_calendar[:, -3:], batch.future_calendar], 1))
    expected = {"features": "MS", "freq": "t", "data": "ETTh2", "enc_in": 3, "c_out": 3}
    expected |= {"task_name": "long_term_forecast", "d_model": 512, "p_hidden_dims": [128, 128]}
    assert expected.items() <= vars(model.net.configs).items()


def test_undated_data_has_no_marks_and_a_prefix_may_be_empty():
    shape = DataShape(2, 12, 4)
    model = spy(shape, "model.label_len=0")
    model(random_batch(shape))
    assert model.net.inputs[1] is model.net.inputs[3] is None
    assert_close(model.net.inputs[2], torch.zeros(4, 4, 2))


def test_a_forecast_that_depends_on_its_batch_is_reported():
    for name, warns in (("Pooled", True), ("Model", False)):
        folder = varicast.train([*OWN, f"model.cls=models.Mine.{name}"])["folder"]
        assert ("other windows of their batch" in Path(folder, "run.log").read_text()) == warns


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("", r"model\.cls needs a value"),
        ("model.cls=models.Mine.Model", r"reads configs\.width\. Set model\.width"),
        ("model.cls=models.Absent.Model", r"Cannot load .*models\.Absent\.Model"),
        ("model.cls=builtins.print", "may build only modules"),
        ("model.cls=models.Mine.Spy model.enc_in=7", "follows from the run, where it is 6"),
        ("model.cls=models.Mine.Silent", "returned NoneType"),
        ("model.cls=models.Mine.OneStep", r"returned \(\d+, 1, 6\)"),
    ],
)
def test_mistakes(overrides, message):
    with pytest.raises(UserError, match=message):
        varicast.train(["model=tslib", *overrides.split(), *TINY])

"""What a model may declare, and that the wrappers pass it on."""

import numpy as np
import pytest
import torch
from helpers import make_model, random_batch
from torch import nn
from torch.testing import assert_close

from varicast.batch import DataShape, Prediction
from varicast.models.arima import Arima
from varicast.models.base import Model, as_model
from varicast.models.wrappers.independent import Independent
from varicast.models.wrappers.normalised import Normalised

SHAPE = DataShape(variates=3, seq_len=24, pred_len=4)
WRAPPERS = [Normalised, Independent, lambda net: Normalised(Independent(net))]


class Banded(Model):
    """The last value, with quantiles one deviation of the window below and above it."""

    quantile_levels = (0.1, 0.9)
    mixes_windows = True

    def __init__(self):
        super().__init__()
        self.own_rates = {"weight": 0.5}
        self.weight = nn.Parameter(torch.ones(()))

    def forward(self, batch):
        last = batch.past[:, -1:].expand(-1, SHAPE.pred_len, -1)
        band = batch.past.std(1, keepdim=True)
        return Prediction(last, torch.stack([last - band, last + band]), 3 * self.weight)

    def calibrate(self, windows):
        self.seen = list(windows)
        return True


def test_a_wrapped_model_is_fitted():
    noise, series = np.random.default_rng(0).normal(size=2000), [0.0]
    for shock in noise:
        series.append(0.8 * series[-1] + shock)
    shape = DataShape(variates=1, seq_len=24, pred_len=4)
    model, batch = Normalised(Arima(shape, order=(1, 0, 0), max_rows=2000)), random_batch(shape)
    model.estimate(torch.tensor(series)[:, None], torch.arange(len(series)))
    mean = batch.past.mean(1)
    assert_close(model(batch)[:, 0] - mean, 0.8 * (batch.past[:, -1] - mean), atol=0, rtol=0.03)


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_quantiles_and_capabilities_pass_through_wrappers(wrap):
    model, batch = wrap(Banded()), random_batch(SHAPE)
    batch = batch._replace(past=100 + 7 * batch.past)
    assert_close([model(batch), *model.members(batch)], [Banded()(batch)] * 2)
    assert model.quantile_levels == (0.1, 0.9)
    assert model.mixes_windows and not model.shapes_follow_values
    assert model.own_rates == {name: 0.5 for name, _ in model.named_parameters()}


@pytest.mark.parametrize("wrapper", [Normalised, Independent])
def test_a_wrapped_model_is_calibrated_in_its_own_terms(wrapper):
    net, batch = Banded(), random_batch(SHAPE)
    forecast = net(batch).point[..., 1:2]
    assert wrapper(net, targets=(1,)).calibrate([(batch, forecast, forecast)])
    [(inputs, own, _)] = net.seen
    assert_close(own, net(inputs).point[..., 1:2] if wrapper is Normalised else net(inputs).point)


class Committee(nn.Module):
    """A plain module whose attributes happen to have the names of hooks."""

    def __init__(self, shape):
        super().__init__()
        self.members = nn.ModuleList(nn.Linear(shape.seq_len, shape.pred_len) for _ in range(2))
        self.truth = 0.5

    def forward(self, batch):
        return sum(member(batch.past.mT) for member in self.members).mT


def test_an_attribute_with_a_hooks_name_is_no_hook(train_on, frame_r):
    record = train_on(frame_r, f"model._target_={__name__}.Committee", "trainer.max_epochs=1")
    assert record["params"] == 2 * (24 + 1) * 12
    assert as_model(Committee(SHAPE)).forecasts()


def test_a_layer_cannot_hide_a_hook():
    with pytest.raises(ValueError, match=r"Banded\.members is a method"):
        Banded().members = nn.ModuleList()


@pytest.mark.parametrize(
    ("options", "expected"),
    [("model=itransformer", True), ("model=itransformer_plus", True), ("inverted=false", False)],
)
def test_inverted_models_say_so(options, expected):
    assert as_model(make_model(SHAPE, options)).tokens_are_variates == expected

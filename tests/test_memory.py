"""Memory estimates, against what torch's CPU allocator reports for real steps."""

import copy
import re
from functools import partial
from pathlib import Path

import pytest
import torch
from helpers import TINY, make_model, random_batch, settings
from test_every_model import MODELS, NAMES
from torch import nn

import varicast
from varicast.batch import DataShape, Prediction, pick
from varicast.devices import memory
from varicast.devices.memory import accumulates_exactly, memory_need, scoring_batch_size
from varicast.inference.model import build_model, forecast_targets
from varicast.layers.fast import fast_layers
from varicast.layers.kernels.exact import DotProductAttention
from varicast.models.base import as_model
from varicast.models.softs import StochasticPooling

HOURLY = ("a", "b", "c", "d")
SMALL = DataShape(5, 48, 24, HOURLY, period=6)
SHAPES = [
    (SMALL, 16, "32"),
    pytest.param(DataShape(60, 48, 12, HOURLY, period=6), 8, "bf16", marks=pytest.mark.slow),
    pytest.param(DataShape(3, 96, 192, HOURLY, 6, (2,)), 12, "bf16", marks=pytest.mark.slow),
]


def train_two_steps(model, shape, windows, precision, device="cpu"):
    """In Lightning's order. The second step is the first that has Adam's state."""
    weights = list(model.parameters())
    optimizer = weights and torch.optim.AdamW(weights, fused=True)
    for _ in range(2):
        batch = random_batch(shape, windows, device)
        truth = torch.randn(windows, shape.pred_len, len(shape.scored), device=device)
        with torch.autocast(device, torch.bfloat16, precision == "bf16"), fast_layers(model):
            loss = sum(
                nn.functional.mse_loss(
                    x if x.shape == truth.shape else pick(x, shape.targets), truth
                )
                for point, quantiles, _ in map(
                    Prediction.of, as_model(model.train()).members(batch)
                )
                for x in map(torch.Tensor.float, [point, *(() if quantiles is None else quantiles)])
            )
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        del batch, truth, loss


@torch.no_grad()
def score(model, shape, windows):
    batch = random_batch(shape, windows)
    truth = torch.randn(windows, shape.pred_len, len(shape.scored))
    with fast_layers(model):
        nn.functional.mse_loss(forecast_targets(model.eval(), shape, batch), truth)


def allocator_peak(work, model, *arguments):
    work(copy.deepcopy(model), *arguments)  # fills the pools of dropout masks
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work(copy.deepcopy(model), *arguments)
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    live = peak = scratch_until = 0
    for event in events:
        if event.start_ns() > scratch_until:
            peak = max(peak, live)
        if re.search("convolution|rnn_layer", event.name()):  # oneDNN's scratch is no live tensor
            scratch_until = max(scratch_until, event.end_ns())
        live += event.nbytes()
    return peak


def check(build, shape, windows, precision):
    torch.manual_seed(0)  # TimesNet's sizes follow its input's values
    need, model = partial(memory_need, build, shape, windows, device_type="cpu"), build(shape)
    measured = [
        allocator_peak(train_two_steps, model, shape, windows, precision),
        allocator_peak(score, model, shape, windows),
    ]
    estimated = [need(precision), need("32", training=False)]
    assert estimated == pytest.approx(measured, rel=0.25, abs=200_000)


QUICK = [
    "model=itransformer",
    "model=jtft",
    "model=tide",
    "model=timesnet",
    "inverted=true attention=lsh",
]


@pytest.mark.parametrize(("shape", "windows", "precision"), SHAPES)
@pytest.mark.parametrize(
    "options", [pytest.param(x, marks=[] if x in QUICK else pytest.mark.slow) for x in MODELS]
)
def test_the_estimate_is_within_a_quarter(options, shape, windows, precision):
    check(partial(build_model, settings(*options.split()).model), shape, windows, precision)


class StockEncoder(nn.Module):
    """A user's model. One that `reads_values` cannot run on the meta device."""

    def __init__(self, shape, reads_values=False):
        super().__init__()
        self.reads_values = reads_values
        self.layers = nn.Sequential(
            nn.Linear(shape.seq_len, 32),
            nn.TransformerEncoderLayer(32, 4, 128, dropout=0, batch_first=True),
            nn.Linear(32, shape.pred_len),
        )

    def forward(self, batch):
        scale = batch.past.std().item() if self.reads_values else 1
        return self.layers(batch.past.mT / scale).mT


@pytest.mark.parametrize("reads_values", [False, True])
def test_a_users_model_is_estimated_too(reads_values):
    build, shape = partial(StockEncoder, reads_values=reads_values), DataShape(50, 24, 12)
    measured = allocator_peak(train_two_steps, build(shape), shape, 32, "32")
    state = torch.get_rng_state()
    assert memory_need(build, shape, 32, "32", device_type="cpu") == pytest.approx(measured, 0.25)
    assert torch.equal(state, torch.get_rng_state())


def test_weights_are_counted_with_their_gradients_and_adams_state():
    need = partial(memory_need, StockEncoder, DataShape(1, 10**6, 1), 1, "32", device_type="cuda")
    weights = 4 * 32 * 10**6
    assert need(training=False) == pytest.approx(weights, rel=0.1)
    assert need() == pytest.approx(4 * weights, rel=0.1)
    assert need(weight_copies=2) == pytest.approx(6 * weights, rel=0.1)


@pytest.mark.parametrize("name", ["tide", "dlinear", "patchtst_authors", "timesnet"])
def test_scoring_needs_no_more_than_training(name, monkeypatch):
    monkeypatch.setattr(memory, "_NEGLIGIBLE", 0)
    shape = DataShape(12, 32, 48, HOURLY)
    model = make_model(shape, f"model={name}")
    before = copy.deepcopy(model.state_dict())
    with torch.inference_mode():
        windows = scoring_batch_size(model, shape, 16, "32", device_type="cpu", most=10_000)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert not model.training and all(weight.grad is None for weight in model.parameters())
    training = allocator_peak(train_two_steps, model, shape, 16, "32")
    assert windows >= 16 and allocator_peak(score, model, shape, windows) <= 1.1 * training


class WideWhenScored(StockEncoder):
    """Takes 20 MB a window to score, and keeps none of that for its gradient."""

    def forward(self, batch):
        if not self.training and not batch.past.is_meta:
            Path(f"scored-{len(batch.past)}").touch()
        return (
            super().forward(batch) + batch.past.new_zeros(len(batch.past), 5_000_000)[0, 0].clone()
        )


def test_a_run_scores_batches_that_fit_where_training_did():
    model = ["model=naive", f"model._target_={__name__}.WideWhenScored"]
    short = ["dataset.rows=100", "trainer.max_steps=1", "batch_size=2", "save_predictions=true"]
    varicast.train([*TINY, *model, *short])
    assert max(path.name for path in Path().glob("scored-*")) == "scored-2"


@pytest.mark.parametrize("name", NAMES)
def test_models_declare_whether_batches_can_be_accumulated(name):
    model, batch = make_model(SMALL, f"model={name}").train(), random_batch(SMALL, windows=6)
    for layer in model.modules():
        if isinstance(layer, nn.Dropout | nn.LSTM | DotProductAttention | StochasticPooling):
            layer.eval()
    with torch.no_grad():
        alone = model(type(batch)(*(None if x is None else x[:2] for x in batch)))
        same = torch.allclose(model(batch)[:2], alone, atol=1e-4)
    assert accumulates_exactly(model) == same

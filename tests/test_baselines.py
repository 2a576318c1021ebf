"""The comparison models: published counts, and each fast form against its literal definition."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from helpers import COMPOSER, TINY, count_parameters, make_model, random_batch, settings
from torch.testing import assert_close

import varicast
from varicast.batch import DataShape
from varicast.errors import UserError
from varicast.layers.convolution import Decomposition
from varicast.layers.linear import TimeLinear
from varicast.layers.norm import AffineInstanceNorm
from varicast.models import arima
from varicast.models.autoformer import AutoCorrelation
from varicast.models.base import extras
from varicast.models.fedformer import FourierBlock, FourierCrossAttention, Modes, WeightedModes
from varicast.models.film import Expert
from varicast.models.patchtst import AccumulatingAttention
from varicast.models.scinet import Tree
from varicast.models.stationary import DestationaryAttention
from varicast.models.timesnet import TimesBlock

SHAPE = DataShape(3, 24, 12, ("a", "b"))
REDUCED = "model.d_model=64 model.d_ff=128"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("overrides", "count"),
    [
        ("dlinear", 18_624),
        ("dlinear model.individual=true", 7 * 18_624),
        ("rlinear", 9_326),
        ("patchtst", 3_751_520),
        (f"patchtst {REDUCED}", 108_448),
        ("patchtst_authors seq_len=96", 35_168),
        ("patchtst_authors", 81_728),
        ("patchtst_authors seq_len=512", 115_872),
        ("tsmixer", 222_510),
        ("tsmixer_authors seq_len=96", 35_260),
        ("tide_linear", 1_184_638),
        ("tide", 1_184_632),
        ("autoformer", 10_535_943),
        (f"autoformer {REDUCED}", 120_967),
        ("fedformer", 14_988_807),
        ("stationary", 2_017_863),
        (f"stationary {REDUCED}", 285_767),
        ("crossformer", 42_176_036),
        ("crossformer model.d_model=32 model.d_ff=32", 116_036),
        ("timesnet", 605_479),
        ("scinet", 39_456),
        ("scinet model.stacks=2", 88_128),
        ("film", 12_582_930),
        ("film seq_len=96", 12_582_930),
        ("deeptime", 1_314_561),
        ("deeptime seq_len=672", 1_314_561),
        ("timemixer model.use_calendar=true", 75_433),
        ("timexer", 1_782_112),
        ("softs", 510_816),
        ("cyclenet", 99_080),
        ("cyclenet_linear", 9_480),
        ("tqnet", 661_640),
        ("olinear", 4_518_944),
        ("nhits", 1_060_236),
        ("nhits seq_len=480", 1_921_548),
    ],
)
def test_published_parameter_counts(overrides, count):
    assert count_parameters(settings("dataset=etth1", *f"model={overrides}".split()), 7) == count


def test_presets_follow_the_horizon():
    jobs = COMPOSER.jobs(
        ["model=patchtst", "dataset=ettm2", "pred_len=96,192,336,720"], multirun=True
    )
    found = [
        (j.settings.model["e_layers"], j.settings.model["n_heads"], j.settings.batch_size)
        for j in jobs
    ]
    assert found == [(3, 16, 32), (3, 2, 128), (1, 4, 32), (3, 4, 128)]
    assert settings("model=deeptime", "dataset=ili", "pred_len=36").seq_len == 7 * 36
    assert settings("model=film", "dataset=weather", "pred_len=336").seq_len == 336


@pytest.mark.parametrize("time_last", [False, True])
@pytest.mark.parametrize(("width", "trend"), [(3, [1, 3, 6, 8]), (2, [0, 1.5, 4.5, 7.5])])
def test_decomposition(width, trend, time_last):
    x = torch.tensor([0.0, 3, 6, 9])[None, :, None].repeat(1, 1, 2)
    seasonal, found = Decomposition(4, width)(x.mT.contiguous().mT if time_last else x)
    assert found[0, :, 1].tolist() == pytest.approx(trend)
    assert_close(seasonal + found, x)


def test_affine_instance_norm_is_undone():
    layer, x = AffineInstanceNorm(2), torch.randn(3, 50, 2) * 5 + 7
    layer.scale.data, layer.shift.data = torch.tensor([2, 0.5]), torch.tensor([1.0, -3])
    norm, z = layer(x)
    assert_close(z.mean(1), layer.shift.expand(3, -1))
    assert_close(z.std(1, correction=0), layer.scale.expand(3, -1))
    assert_close(norm.undo(z), x)


def test_individual_maps():
    layer, x = TimeLinear(5, 4, maps=3), torch.randn(2, 5, 3)
    assert_close(layer(x)[..., 1], x[..., 1] @ layer.weight[1].T + layer.bias[1])


def test_accumulating_attention_adds_the_scores_of_earlier_layers():
    (q1, k1, q2, k2, v), earlier = torch.randn(5, 2, 3, 6, 4), []
    AccumulatingAttention()(q1, k1, v, earlier)
    expected = ((q1 @ k1.mT + q2 @ k2.mT) / 2).softmax(-1) @ v
    assert_close(AccumulatingAttention()(q2, k2, v, earlier), expected)


@pytest.mark.parametrize("keys", [6, 130])  # 130 takes the fused kernel
@pytest.mark.parametrize("causal", [False, True])
def test_destationary_attention(keys, causal):
    q, k, v = torch.randn(3, 2, 3, keys, 4)
    tau, delta = torch.rand(2, 1) + 0.5, torch.randn(2, keys)
    added = torch.full((keys, keys), -torch.inf).triu(1) if causal else delta[:, None, None]
    expected = ((tau[:, None, None] * q @ k.mT + added) / 2).softmax(-1) @ v
    found = DestationaryAttention(0.1, causal=causal).eval()(q, k, v, tau=tau, delta=delta)
    assert_close(found, expected)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("length", "memory"), [(12, 12), (13, 9), (9, 14)])
def test_autocorrelation(length, memory, training):
    q, (k, v) = torch.randn(3, length, 5), torch.randn(2, 3, memory, 5)
    found = AutoCorrelation(2).train(training)(q[:, None], k[:, None], v[:, None])[:, 0]
    k, v = (F.pad(x, (0, 0, 0, length - memory)) for x in (k, v))
    spectrum = torch.fft.rfft(q, dim=1) * torch.fft.rfft(k, dim=1).conj()
    correlation = torch.fft.irfft(spectrum, length, dim=1).mean(-1)
    for window, own in enumerate(correlation):
        lags = (correlation.mean(0) if training else own).topk(int(2 * math.log(length))).indices
        rolled = [v[window].roll(-lag, 0) for lag in lags.tolist()]
        assert_close(found[window], sum(map(torch.mul, own[lags].softmax(0), rolled)))


def test_fourier_blocks():
    modes, key_modes = WeightedModes(13, 4, (2, 3)), Modes(10, 3, (2, 3))
    modes.weight.data.normal_()
    weight, x, memory = (
        torch.view_as_complex(modes.weight),
        torch.randn(2, 13, 6),
        torch.randn(2, 10, 6),
    )

    def spectrum(tokens):
        return torch.fft.rfft(tokens.unflatten(-1, (2, 3)).permute(0, 2, 3, 1))

    def restored(columns, bins):
        full = torch.zeros(2, 2, 3, 7, dtype=torch.cfloat)
        for j, (column, place) in enumerate(zip(columns.unbind(-1), bins, strict=True)):
            full[..., place] = torch.einsum("bhc,hco->bho", column, weight[j])
        return torch.fft.irfft(full, 13).reshape(2, 13, 6)

    own = FourierBlock(6, modes)
    assert_close(own(x), own.merge(restored(spectrum(own.project(x))[..., modes.bins], range(4))))
    cross = FourierCrossAttention(6, modes, key_modes)
    q = spectrum(cross.project(x))[..., modes.bins]
    k = spectrum(cross.project_memory(memory))[..., key_modes.bins]
    scores = torch.einsum("bhcj,bhcl->bhjl", q, k)
    mixed = torch.einsum(
        "bhjl,bhcl->bhcj", torch.complex(scores.real.tanh(), scores.imag.tanh()), k
    )
    assert_close(cross(x, memory), cross.merge(restored(mixed / 36, modes.bins)))


def test_times_block_is_the_mean_of_its_convolutions_at_each_windows_own_periods():
    block, tokens = TimesBlock(3, 4, top_k=3, kernels=4).eval(), torch.randn(4, 22, 3)

    def inception(layer, image):
        pairs = zip(layer.kernels, layer.biases, strict=True)
        return torch.stack([F.conv2d(image, *pair, padding="same") for pair in pairs]).mean(0)

    for layer in (block.widen, block.narrow):
        layer.biases.data.normal_()
    for found, window in zip(block(tokens), tokens, strict=True):
        strongest = torch.fft.rfft(window, dim=0).abs().mean(1)[1:].topk(3)
        expected = window.clone()
        for share, place in zip(strongest.values.softmax(0), strongest.indices + 1, strict=True):
            period = 22 // int(place)
            image = F.pad(window.T, (0, -22 % period)).reshape(3, -1, period)
            image = inception(block.narrow, F.gelu(inception(block.widen, image)))
            expected += share * image.flatten(1)[:, :22].T
        assert_close(found, expected)


@pytest.mark.parametrize("length", [16, 21, 23])
def test_scinet_tree_against_one_node_at_a_time(length):
    def unit(units, index, x):
        rows = slice(3 * index, 3 * index + 3)
        x = F.pad(x, (4, 4), mode="replicate")
        x = F.leaky_relu(F.conv1d(x, units.first.weight[rows], units.first.bias[rows]), 0.01)
        return F.conv1d(x, units.second.weight[rows], units.second.bias[rows]).tanh()

    def node(tree, index, x):
        if not isinstance(tree, Tree):
            return x
        other, uneven = index + tree.scale.first.groups // 2, x.shape[-1] % 2
        padded = F.pad(x, (0, uneven), mode="replicate")
        v, w = padded[..., ::2], padded[..., 1::2]
        v, w = v * unit(tree.scale, index, w).exp(), w * unit(tree.scale, other, v).exp()
        v, w = v + unit(tree.shift, index, w), w - unit(tree.shift, other, v)
        result = torch.empty_like(x)
        result[..., ::2] = node(tree.below[0], index, v)
        result[..., 1::2] = node(
            tree.below[-1], index if uneven else other, w[..., : x.shape[-1] // 2]
        )
        return result

    tree, x = Tree(1, 3, length, depth=4), torch.randn(2, 3, length)
    assert_close(tree(x[:, None])[:, 0], node(tree, 0, x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("seq_len", "pred_len", "scale"), [(12, 12, 2), (30, 10, 2), (9, 14, 4)])
def test_film_expert_against_its_recurrence(seq_len, pred_len, scale):
    order, modes, span = 6, 4, scale * pred_len
    expert = Expert(DataShape(1, seq_len, pred_len), scale, order, modes)
    expert.weight.data.normal_()
    a = [
        [-(2 * i + 1) if i < j else (2 * i + 1) * (-1) ** (i - j + 1) for j in range(order)]
        for i in range(order)
    ]
    half_step, identity = np.array(a) / span / 2, np.eye(order)
    b = np.array([(2 * i + 1) * (-1) ** i for i in range(order)]) / span
    z, memory = np.random.default_rng(0).normal(size=min(seq_len, span)), [np.zeros(order)]
    for value in z:
        memory.append(
            np.linalg.solve(identity - half_step, (identity + half_step) @ memory[-1] + b * value)
        )
    weight = torch.view_as_complex(expert.weight.detach().view(order, order, modes, 2)).numpy()
    bins = np.einsum("mn,onm->mo", np.fft.rfft(memory[1:], axis=0)[:modes], weight)
    read = np.fft.irfft(bins, len(z), axis=0)[pred_len - 1 if seq_len >= pred_len else -1]
    expected = np.polynomial.legendre.legval(
        1 - 2 * (span - pred_len + np.arange(pred_len)) / span, read
    )
    np.testing.assert_allclose(expert().detach().numpy() @ z, expected, atol=1e-4)


@pytest.mark.parametrize("width", [8, 64])  # narrower and wider than the look-back
def test_deeptime_is_a_ridge_fit(width):
    model, batch = (
        make_model(SHAPE, "model=deeptime", f"model.d_model={width}"),
        random_batch(SHAPE),
    )
    basis = F.pad(model.ridge.basis(model.ridge.features), (0, 1), value=1).double()
    past, future = basis[:24], basis[24:]
    fit = torch.linalg.solve(
        past.T @ past + math.log(2) * torch.eye(width + 1), past.T @ batch.past.double()
    )
    assert_close(model(batch), (future @ fit).float(), atol=1e-3, rtol=0)


def test_deeptimes_first_epoch_trains_the_penalty_alone():
    record = varicast.train(
        ["model=deeptime", *TINY, "trainer.max_epochs=50", "trainer.max_steps=3"]
    )
    trained = varicast.Forecaster.load(record["folder"]).checkpoint.model.ridge
    assert abs(trained.penalty.item()) > 0.5
    assert trained.basis[3].weight.unique().tolist() == [1]


@pytest.mark.parametrize("name", ["deeptime", "film", "fedformer"])
@torch.no_grad()
def test_loading_weights_replaces_all_that_was_drawn_or_kept(name):
    first, batch = make_model(SHAPE, f"model={name}"), random_batch(SHAPE)
    second = make_model(SHAPE, f"model={name}", seed=1)
    assert not torch.allclose(second(batch), first(batch))
    second.load_state_dict(first.state_dict())
    assert_close(second(batch), first(batch))


@pytest.mark.parametrize("length", [24, 29, 30])
def test_tcn_is_a_dilated_causal_network_that_sees_the_whole_window(length):
    levels = make_model(DataShape(3, length, 4), "model=tcn").encoder
    x = past = torch.randn(2, length, 3, requires_grad=True)
    for depth, level in enumerate(levels):
        change = x.mT
        for layer in (level.first, level.second):
            weight = layer.weight.unflatten(1, (3, -1)).mT
            change = F.conv1d(
                F.pad(change, (2 * 2**depth, 0)), weight, layer.bias, dilation=2**depth
            ).relu()
        x = (level.skip(x) + change.mT).relu()
    assert_close(levels(past), x[:, -1])
    assert torch.autograd.grad(x[:, -1].sum(), past)[0][:, 0].any()


@torch.no_grad()
def test_crossformer_keeps_the_first_steps_of_its_last_segment():
    shapes = [DataShape(3, 30, steps) for steps in (20, 24)]
    short, whole = (make_model(shape, "model=crossformer", "model.dropout=0") for shape in shapes)
    batch = random_batch(shapes[0])
    assert_close(short(batch), whole.train()(batch)[:, :20])


def test_the_published_tide_is_linear_and_the_default_is_not():
    batch = random_batch(SHAPE)
    other_dates = batch._replace(future_calendar=-batch.future_calendar)
    linear, deep = make_model(SHAPE, "model=tide_linear"), make_model(SHAPE, "model=tide")
    assert_close(linear(batch), linear(other_dates))
    assert not torch.allclose(deep(batch), deep(other_dates), atol=1e-3)


def test_tide_learns_from_a_known_future(train_on):
    driver = np.random.default_rng(0).normal(size=1500)
    frame = pd.DataFrame({"driver": driver, "y": 3 * driver})
    known = [
        "dataset.target=y",
        "dataset.future=driver",
        "pred_len=4",
        "model.d_model=32",
        "model.d_ff=32",
    ]
    run = [*known, "model.dropout=0", "optimizer.lr=0.01", "trainer.max_epochs=4"]
    assert train_on(frame, "model=tide", *run)["test"]["mse"] < 0.2  # 1 without the driver
    with pytest.raises(UserError, match="cannot use known-future"):
        train_on(frame, "model=tide_linear", *run)


@pytest.mark.parametrize("order", [(2, 1, 1), (1, 0, 2), (0, 2, 1)])
def test_arima_forecasts_as_statsmodels_does(order):
    library = pytest.importorskip("statsmodels.tsa.arima.model")
    rows = torch.randn(300, 2).cumsum(0) * 0.05 + torch.randn(300, 2) * 0.3
    model, batch = (
        arima.Arima(DataShape(2, 20, 7), order=order, max_rows=999),
        random_batch(DataShape(2, 20, 7)),
    )
    model.estimate(rows, torch.arange(300))
    coefficients = model.fit(rows[:, 1].double().numpy()).params
    window = library.ARIMA(
        batch.past[3, :, 1].double().numpy(), order=order, trend="n", concentrate_scale=True
    )
    np.testing.assert_allclose(
        model(batch)[3, :, 1], window.filter(coefficients).forecast(7), atol=1e-4
    )


def test_arima_finds_a_known_process_beside_a_flat_and_a_gappy_column(train_on):
    pytest.importorskip("statsmodels")
    values = [0.0]
    for shock in np.random.default_rng(0).normal(size=1999):
        values.append(0.8 * values[-1] + shock)
    frame = pd.DataFrame({"ar": values, "flat": 5.0, "gappy": values})
    frame.loc[:99, "gappy"] = frame.loc[::7, "gappy"] = np.nan
    record = train_on(frame, "model=arima", "model.order=[1,0,0]")
    forecaster = varicast.Forecaster.load(record["folder"])
    assert forecaster.checkpoint.model.to_state[::2, -1, 0].tolist() == pytest.approx(
        [0.8] * 2, abs=0.04
    )
    assert forecaster.predict()["flat"].tolist() == [5] * 12


@pytest.mark.parametrize("words", ["model=arima", "model=auto", "model=auto_local", "logger=wandb"])
def test_a_missing_extra_is_named_before_training(monkeypatch, cli, words):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    monkeypatch.setattr("varicast.training.components.find_spec", lambda name: None)
    code, _, err = cli("train", words)
    assert (code, f"varicast[{words.partition('=')[2].replace('_', '-')}]" in err) == (2, True)

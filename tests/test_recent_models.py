"""The models since 2023: published counts and recipes, and each against its literal definition."""

import gzip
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
from varicast.inference.checkpoint import Checkpoint
from varicast.layers.convolution import moving_average
from varicast.models.olinear import temporal_basis
from varicast.models.softs import StochasticPooling
from varicast.reporting.published import published, published_average
from varicast.training.losses import StepWeightedL1Loss

SHAPE = DataShape(3, 24, 12, ("a", "b"), period=5)
NAMES = ["timemixer", "timexer", "softs", "cyclenet", "tqnet", "olinear", "nhits"]


def shaken(shape, overrides):
    """A model none of whose weights is still at its start of 0 or 1."""
    model = make_model(shape, *f"model={overrides}".split())
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return model


def normalised(past, correction=0):
    mean = past.mean(1, keepdim=True)
    deviation = (past.var(1, keepdim=True, correction=correction) + 1e-5).sqrt()
    return (past - mean) / deviation, lambda forecast: forecast * deviation + mean


def test_the_electricity_price_task():
    config = settings("model=timexer", "dataset=epf_np")
    assert (config.seq_len, config.pred_len, config.features) == (168, 24, "MS")
    assert count_parameters(config, 3, targets=(2,)) == 8_087_576


def test_the_price_file_is_read_as_published(real_file, tmp_path):
    (tmp_path / "epf").mkdir()
    (tmp_path / "epf/NP.csv").write_bytes(gzip.decompress(real_file("epf/NP.csv.gz").read_bytes()))
    record = varicast.train(["model=naive", "dataset=epf_np", f"data_dir={tmp_path}"])
    assert (record["rows"], record["variates"]) == (52_416, 3)
    assert record["test"]["values"] == (52_416 // 5 - 23) * 24
    assert published(record | {"model": "timexer"}).mse == 0.236


def test_a_mean_is_compared_where_no_horizon_is_published():
    def records(*horizons):
        run = {"model": "softs", "dataset": "etth1", "seq_len": 96, "features": "M", "config": {}}
        run |= dict.fromkeys(("attention", "inverted", "ablation"))
        return [run | {"pred_len": n, "data": {"as_published": True}} for n in horizons]

    assert published_average(records(96, 192, 336, 720)).mse == 0.449
    assert published_average(records(24, 192, 336, 720)) is None
    assert published_average(records(96, 192)) is None


def test_jtfts_pems_has_its_own_split_and_traffics_settings():
    command = ["experiment=jtft_benchmark", "model=jtft", "pred_len=96"]
    found = {j.settings.choices.dataset: j.settings for j in COMPOSER.jobs(command, multirun=True)}
    for name in ("pems04_jtft", "pems08_jtft"):
        pems = found[name]
        assert (pems.dataset.split, pems.dataset.split_rule) == ((0.7, 0.1, 0.2), "standard")
        assert (pems.seq_len, pems.model) == (512, found["traffic"].model)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [DataShape(1, 1, 3), DataShape(2, 3, 1, targets=(0, 1))])
def test_the_shortest_windows(name, shape):
    forecast = make_model(shape, f"model={name}").train()(random_batch(shape, windows=1))
    assert forecast.shape == (1, shape.pred_len, shape.variates)
    assert forecast.isfinite().all()


@pytest.mark.parametrize("independent", [True, False])
def test_timemixer(independent):
    options = f"model.e_layers=2 model.use_calendar=true model.independent={independent}"
    model, batch = shaken(SHAPE, f"timemixer {options}"), random_batch(SHAPE)

    def decomposed(x):
        return x - moving_average(x, 25), moving_average(x, 25)

    def along_time(layers, x):
        first, _, second = layers
        hidden = F.gelu(F.linear(x.mT, first.weight, first.bias))
        return F.linear(hidden, second.weight, second.bias).mT

    tokens, past, forecast = [], batch.past, 0
    for m in range(4):
        x, calendar = model.norms[m](past)[1], batch.past_calendar[:, :: 2**m]
        if independent:
            x, calendar = x.mT.reshape(12, -1, 1), calendar.repeat_interleave(3, 0)
        else:
            x, trend = decomposed(x)
            forecast = forecast + model.trend_heads[m](trend.mT).mT
        tokens.append(model.embed(x, calendar))
        past = F.avg_pool1d(past.mT, 2).mT
    for block in model.blocks:
        s, u = map(list, zip(*map(decomposed, tokens), strict=True))
        if not independent:
            s, u = list(map(block.transform, s)), list(map(block.transform, u))
        for m in range(3):
            s[m + 1] = s[m + 1] + along_time(block.down[m], s[m])
            u[2 - m] = u[2 - m] + along_time(block.up[2 - m], u[3 - m])
        tokens = [
            z + block.transform(a + b) if independent else a + b
            for z, a, b in zip(tokens, s, u, strict=True)
        ]
    heads = zip(model.head_weight.split([24, 12, 6, 3], 1), model.head_bias, strict=True)
    for z, head in zip(tokens, heads, strict=True):
        part = model.project(F.linear(z.mT, *head).mT)
        forecast = forecast + (part.reshape(4, 3, 12).mT if independent else part)
    assert_close(model(batch), model.norms[0](batch.past)[0].undo(forecast), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("targets", [None, (1,)])
def test_timexer(targets):
    shape = DataShape(3, 24, 12, ("a", "b"), targets=targets)
    model, batch = shaken(shape, "timexer model.e_layers=2"), random_batch(shape)
    z, undo = normalised(batch.past)
    others = z[..., [0, 2]] if targets else z
    context = model.embed_context(torch.cat([others, batch.past_calendar], -1).mT)
    forecast = torch.zeros(4, 12, 3)
    for token, n in zip(model.global_tokens, shape.scored, strict=True):
        patches = torch.stack([F.pad(z[:, :8, n], (8, 0)), z[:, 8:, n]], 1)
        u = torch.cat([model.embed(patches) + model.positions, token.expand(4, 1, -1)], 1)
        for block in model.blocks:
            u = block.mix(u)
            u = block.transform(torch.cat([u[:, :2], block.read.read(u[:, 2:], context)], 1))
        forecast[..., n] = model.head(u)
    assert_close(model(batch), undo(forecast)[..., shape.scored])


def test_softs_draws_a_token_in_training_and_takes_the_mean_in_evaluation():
    torch.manual_seed(0)
    shares = torch.tensor([0.2, 0.5, 0.3])
    values = shares.log().view(1, 3, 1).repeat(10_000, 1, 2).requires_grad_()
    StochasticPooling()(values).sum().backward()
    assert set(values.grad.unique().tolist()) == {0, 1}  # through the drawn value alone
    assert_close(values.grad.mean((0, 2)), shares, atol=0.01, rtol=0)
    assert not torch.equal(values.grad[..., 0], values.grad[..., 1])
    assert_close(StochasticPooling().eval()(values)[0, 0, 0], shares @ shares.log())


def cycle_rows(model, batch, first, count):
    return model.cycle.table.T[(batch.tick[:, None] + first + torch.arange(count)) % 5]


@pytest.mark.parametrize("name", ["cyclenet", "cyclenet_linear"])
def test_cyclenet(name):
    model, batch = shaken(SHAPE, name), random_batch(SHAPE)
    z, undo = normalised(batch.past, correction=1)
    rest = model.head((z - cycle_rows(model, batch, -24, 24)).mT).mT
    assert_close(model(batch), undo(rest + cycle_rows(model, batch, 0, 12)))


def test_tqnet():
    model, batch = shaken(SHAPE, "tqnet"), random_batch(SHAPE)
    own, stock = model.attention, torch.nn.MultiheadAttention(24, 4, batch_first=True)
    stock.in_proj_weight.data = torch.cat([own.project.weight, own.project_memory.weight])
    stock.in_proj_bias.data = torch.cat([own.project.bias, own.project_memory.bias])
    stock.out_proj = own.merge
    z, undo = normalised(batch.past, correction=1)
    u = model.embed(z.mT + stock(cycle_rows(model, batch, -24, 24).mT, z.mT, z.mT)[0])
    first, _, second, _ = model.transform
    assert_close(model(batch), undo(model.head(u + F.gelu(second(F.gelu(first(u))))).mT))


def test_a_learned_cycle_follows_the_dates_of_a_later_file(train_on, frame_r):
    frame_r["a"] = np.sin(np.arange(200) * math.tau / 24)
    run = train_on(frame_r, "model=cyclenet_linear", "trainer.max_epochs=3")
    forecaster = varicast.Forecaster.load(run["folder"])
    pd.testing.assert_frame_equal(forecaster.predict(frame_r[7:]), forecaster.predict(frame_r))


def test_olinears_basis_is_that_of_the_windows_covariance():
    rows = np.random.default_rng(0).normal(size=(90, 3)).cumsum(0) * [1, 5, 0]
    covariances = [np.cov(np.lib.stride_tricks.sliding_window_view(x, 6).T) for x in rows.T[:2]]
    vectors = np.linalg.eigh(np.mean([c / c.diagonal() for c in covariances], 0)).eigenvectors
    overlap = temporal_basis(torch.tensor(rows), 6).numpy() @ vectors[:, ::-1]
    assert np.abs(overlap) == pytest.approx(np.eye(6), abs=1e-5)
    for useless in (torch.ones(90, 2), torch.randn(4, 2), torch.full((90, 1), torch.nan)):
        assert_close(temporal_basis(useless, 6), torch.eye(6))


def test_olinear():
    model, batch = shaken(SHAPE, "olinear"), random_batch(SHAPE)
    model.estimate(torch.randn(100, 3).cumsum(0), torch.arange(100))
    norm, z = model.norm(batch.past)
    u = model.lift[:, None] * (z.mT @ model.past_basis.T)[:, :, None] + model.past_offset[:, None]
    tokens = model.embed(u.flatten(2))
    [block] = model.blocks
    mixer = block.mix.branch
    mixed = mixer.merge(F.normalize(F.softplus(mixer.scores), p=1) @ mixer.project(tokens))
    lifted = model.decode(block.transform(block.mix.norm(tokens + mixed))).view(4, 3, -1, 12)
    forecast = model.head((lifted @ model.future_basis + model.future_offset).flatten(2))
    assert_close(model(batch), norm.undo(forecast.mT))


def test_olinear_keeps_the_bases_of_the_run_that_it_starts_from():
    run = ["model=olinear", *TINY, "trainer.max_steps=1"]
    first = varicast.train(run)["folder"]
    second = varicast.train([*run, "dataset.seed=5", f"ckpt_path={first}"])["folder"]
    bases = [Checkpoint.load(folder).model.past_basis for folder in (first, second)]
    assert torch.equal(*bases)
    assert not torch.equal(bases[0], torch.eye(24))


def test_the_step_weighted_loss():
    loss = StepWeightedL1Loss()(torch.tensor([[[1.0, 0, 0, -6]]]), torch.zeros(1, 1, 4))
    assert loss == (1 + 6 / 2) / 4


def test_nhits():
    model = shaken(SHAPE, "nhits model.pool_sizes=[16,5,1] model.knot_spacings=[24,5,1]")
    batch = random_batch(SHAPE)
    residual, forecast = batch.past.flip(1).mT, batch.past[:, -1:].mT.detach().numpy()
    for block, size, count in zip(model.blocks, (16, 5, 1), (1, 2, 12), strict=True):
        pooled = torch.stack([group.amax(-1) for group in residual.split(size, -1)], -1)
        backcast, knots = block.layers[1:](pooled).detach().split([24, count], -1)
        places = (np.arange(12) + 0.5) * count / 12 - 0.5
        steps = [np.interp(places, range(count), row) for row in knots.flatten(0, 1)]
        residual, forecast = residual - backcast, forecast + np.reshape(steps, (4, 3, 12))
    assert_close(model(batch), torch.tensor(forecast).float().mT)
    with pytest.raises(UserError, match="one for each block"):
        make_model(SHAPE, "model=nhits", "model.pool_sizes=[2,1]")

import math

import pytest
import torch
import torch.nn.functional as F
from helpers import count_parameters, make_model, random_batch, settings, split_dataset
from torch.testing import assert_close

from varicast.batch import DataShape
from varicast.layers.cosine import cosines


@pytest.mark.parametrize(
    ("overrides", "variates", "count"),
    [
        ("dataset=ili", 7, 11_469),
        ("dataset=ili ablation=jtfr", 7, 11_268),
        ("dataset=ili ablation=tdr", 7, 11_252),
        ("dataset=ili ablation=fdr", 7, 11_300),
        ("dataset=exchange", 8, 51_478),
        ("dataset=ettm2", 7, 56_563),
        ("dataset=weather", 21, 840_248),
        ("dataset=weather pred_len=720", 21, 3_396_776),
        ("dataset=weather ablation=jtfr", 21, 796_912),
        ("dataset=weather ablation=tdr", 21, 796_896),
        ("dataset=weather ablation=fdr", 21, 796_928),
        ("dataset=ecl", 321, 1_052_848),
        ("dataset=traffic", 862, 995_568),
    ],
)
def test_published_parameter_counts(overrides, variates, count):
    assert count_parameters(settings("model=jtft", *overrides.split()), variates) == count


def test_grid_frequencies_give_the_dct():
    basis = cosines(torch.arange(16) / 16, 16)
    assert_close(basis @ basis.T, torch.diag(torch.tensor([2.0] + [1.0] * 15)))


def test_first_frequencies_on_etth1(real_file):
    real_file("ETT-small/ETTh1.csv")
    overrides = ["model=jtft", "dataset=etth1", "seq_len=128", "pred_len=24"]
    data = split_dataset(*overrides)
    model = make_model(data.shape, *overrides)
    model.prepare(batch for batch, _ in data.train.batches())
    ranks = (model.transform.frequencies * 64).round().tolist()
    assert ranks[:3] == [11, 10, 1]
    assert set(ranks[:14]) == {*range(1, 13), 21, 22}
    assert ranks[15] == 0


def test_forward_pass_equals_the_definition():
    shape = DataShape(3, 32, 6)
    model = make_model(
        shape, "model=jtft", "model.trend=true", "model.e_layers=1", "model.lra_rank=2"
    )
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    batch = random_batch(shape, windows=1)
    series = batch.past[0].T  # [N, L]

    def average(width):
        rows = (torch.arange(32)[:, None] + torch.arange(width) - width // 2).clamp(0, 31)
        return series[:, rows].mean(-1)

    trend = (average(17) + average(49)) / 2
    rest = series - trend
    mean, deviation = rest.mean(1, True), (rest.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
    rows = (2 * torch.arange(16)[:, None] + torch.arange(4)).clamp(max=31)
    patches = ((rest - mean) / deviation)[:, rows]  # [N, 16, 4]
    basis = math.sqrt(2 / 16) * torch.cos(
        math.pi * torch.outer(model.transform.frequencies, torch.arange(16) + 0.5)
    )
    tokens = (
        torch.cat([basis @ patches, patches[:, -8:]], 1) @ model.embed.weight.T + model.positions
    )
    tokens = model.encoder(tokens)  # [N, 12, 16]

    layer = model.across[1]
    lra = layer.mix.branch
    keys = lra.project(tokens).view(36, 2, 2)
    heads = [(lra.queries[h] @ keys[:, h].T / math.sqrt(8)).softmax(1) @ keys[:, h] for h in (0, 1)]
    correction = lra.spread @ (lra.merge(torch.cat(heads, 1)) + lra.positions)
    tokens = layer.transform(layer.mix.norm(tokens + correction[:, None]))
    expected = model.head[2](F.gelu(tokens.flatten(1))) * deviation + mean + model.trend(trend)
    assert_close(model(batch)[0].T, expected, atol=1e-5, rtol=1e-4)


def test_frequencies_are_learned_but_zero_stays():
    shape = DataShape(3, 32, 6)
    model = make_model(shape, "model=jtft")
    model(random_batch(shape)).square().sum().backward()
    assert (model.transform.frequencies.grad != 0).tolist() == [False, True, True, True]

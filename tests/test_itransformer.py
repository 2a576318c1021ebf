import pytest
import torch
from helpers import random_batch, settings
from torch import nn
from torch.testing import assert_close

from varicast.batch import DataShape
from varicast.training.build import build_model

SHAPE = DataShape(variates=5, seq_len=24, pred_len=12, calendar=("hour", "weekday"))


@pytest.fixture
def model():
    torch.manual_seed(0)
    return build_model(settings().model, SHAPE).eval()


@pytest.mark.parametrize(
    ("overrides", "count"),
    [
        ("dataset=etth2", 224_224),
        ("dataset=ettm1", 224_224),
        ("dataset=ettm2", 224_224),
        ("dataset=exchange", 224_224),
        ("dataset=etth1", 841_568),
        ("dataset=etth1 pred_len=720", 3_576_016),
        ("dataset=solar", 3_255_904),
        ("dataset=weather", 4_833_888),
        ("dataset=ecl seq_len=720", 5_153_376),
        ("dataset=traffic", 6_411_872),
        ("dataset=pems04", 25_320_460),
        ("dataset=etth1 preset=none", 6_404_704),
        ("dataset=etth1 model.d_model=16 model.d_ff=32", 7_664),
    ],
)
def test_published_parameter_counts(overrides, count):
    config = settings(*overrides.split())
    with torch.device("meta"):
        model = build_model(config.model, DataShape(7, config.seq_len, config.pred_len))
    assert sum(weight.numel() for weight in model.parameters()) == count


def test_equals_the_same_network_built_from_torchs_layers(model):
    batch = random_batch(SHAPE)
    mean = batch.past.mean(1, keepdim=True)
    deviation = (batch.past.var(1, keepdim=True, correction=0) + 1e-5).sqrt()
    tokens = model.embed(torch.cat([(batch.past - mean) / deviation, batch.past_calendar], 2).mT)
    for block in model.blocks:
        stock = nn.TransformerEncoderLayer(64, 8, 64, 0, "gelu", batch_first=True)
        stock.self_attn.in_proj_weight = block.mix.branch.project.weight
        stock.self_attn.in_proj_bias = block.mix.branch.project.bias
        stock.self_attn.out_proj = block.mix.branch.merge
        stock.linear1, _, _, stock.linear2 = block.transform.branch
        tokens = stock(tokens)
    assert_close(model(batch), model.head(tokens)[:, :5].mT * deviation + mean)


def test_reordering_variates_reorders_the_forecast(model):
    batch, order = random_batch(SHAPE), [3, 0, 4, 1, 2]
    assert_close(model(batch._replace(past=batch.past[..., order])), model(batch)[..., order])


def test_forecast_follows_the_units_of_its_input(model):
    batch = random_batch(SHAPE)
    moved = model(batch._replace(past=3 * batch.past + 10))
    assert_close(moved, 3 * model(batch) + 10, atol=1e-3, rtol=0)

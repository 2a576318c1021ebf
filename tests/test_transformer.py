import pytest
import torch
import torch.nn.functional as F
from helpers import count_parameters, make_model, random_batch, settings, stock_layer
from torch import nn
from torch.testing import assert_close

from varicast.batch import DataShape
from varicast.inference.model import build_model
from varicast.layers.attention import attention_maps
from varicast.layers.convolution import Distil
from varicast.layers.embedding import FieldEmbedding, sinusoids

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
    assert count_parameters(config, variates=7) == count


def test_equals_the_same_network_built_from_torchs_layers(model):
    batch = random_batch(SHAPE)
    mean = batch.past.mean(1, keepdim=True)
    deviation = (batch.past.var(1, keepdim=True, correction=0) + 1e-5).sqrt()
    tokens = model.net.embed(
        torch.cat([(batch.past - mean) / deviation, batch.past_calendar], 2).mT
    )
    for block in model.net.blocks:
        tokens = stock_layer(block, 64, 8, 64, "gelu")(tokens)
    assert_close(model(batch), model.net.head(tokens)[:, :5].mT * deviation + mean)


def test_reordering_variates_reorders_the_forecast(model):
    batch, order = random_batch(SHAPE), [3, 0, 4, 1, 2]
    assert_close(model(batch._replace(past=batch.past[..., order])), model(batch)[..., order])


def test_forecast_follows_the_units_of_its_input(model):
    batch = random_batch(SHAPE)
    moved = model(batch._replace(past=3 * batch.past + 10))
    assert_close(moved, 3 * model(batch) + 10, atol=1e-3, rtol=0)


ATTENTIONS = ["full", "flash", "probsparse", "lsh", "flow"]
SIZES = [  # options, variates
    ("model.d_model=16 model.d_ff=32", 7),
    ("", 7),
    ("", 21),
    ("", 862),
    ("model.d_model=32 model.d_ff=64", 1),
]
PLAIN = (8_775, 10_540_039, 10_590_229, 13_605_214, 30_529)


@pytest.mark.parametrize(
    ("variant", "counts"),
    [
        *[
            (f"inverted=true attention={a}", (7_664, *[6_404_704] * 3))
            for a in ATTENTIONS
            if a != "lsh"
        ],
        ("inverted=true attention=lsh", (7_056, *[5_877_344] * 3)),
        *[
            (f"attention={a}", PLAIN)
            for a in ("full", "flash", "flow", "probsparse model.distil=false")
        ],
        ("attention=probsparse", (9_591, 11_328_007, 11_378_197, 14_393_182, 33_697)),
        ("attention=lsh", (4_391, 5_794_823, 5_823_509, 7_546_718, 15_169)),
    ],
)
def test_parameter_counts_of_the_variants(variant, counts):
    for (size, variates), count in zip(SIZES, counts, strict=False):
        config = settings(*f"model=transformer dataset=etth1 {variant} {size}".split())
        assert count_parameters(config, variates) == count


@pytest.mark.parametrize(
    ("embed", "calendar", "count"),
    [
        ("timeF", 5, 10_541_063),
        ("timeF", 0, 10_540_039 - 8 * 512),
        ("fixed", 4, 10_535_943),
        ("learned", 4, 10_613_767),
        ("learned", 5, 10_617_863),
    ],
)
def test_parameter_counts_by_calendar(embed, calendar, count):
    config = settings("model=transformer", "dataset=etth1", f"model.embed={embed}")
    assert count_parameters(config, 7, calendar) == count


@pytest.mark.parametrize(
    ("ablation", "count"),
    [
        ("baseline", 3_255_904),
        ("replace_temporal_attn", 2_211_922),
        ("replace_variate_ffn", 162_948),
        ("replace_both_ffn", 1_206_930),
        ("wo_variate_attn", 1_152_608),
        ("wo_temporal_ffn", 2_203_232),
    ],
)
def test_parameter_counts_of_the_ablations(ablation, count):
    config = settings("dataset=weather", "model.e_layers=2", f"ablation={ablation}")
    assert count_parameters(config, 21) == count


@pytest.mark.parametrize("attention", ATTENTIONS)
@pytest.mark.parametrize("variates", [1, 40])
def test_an_inverted_model_takes_any_number_of_variates(attention, variates):
    forecast = make_model(SHAPE, f"attention={attention}")(
        random_batch(DataShape(variates, 24, 12))
    )
    assert forecast.shape == (4, 12, variates)
    assert forecast.isfinite().all()


@pytest.mark.parametrize(
    "ablation", ["replace_temporal_attn", "replace_variate_ffn", "replace_both_ffn"]
)
def test_ablations_tied_to_the_variates_refuse_others(ablation):
    with pytest.raises(ValueError, match="7 tokens, not 3"):
        make_model(SHAPE, f"ablation={ablation}")(random_batch(DataShape(3, 24, 12)))


def test_without_variate_attention_variates_are_independent():
    model, batch = make_model(SHAPE, "ablation=wo_variate_attn"), random_batch(SHAPE)
    alone = batch._replace(past=batch.past[..., :1], past_calendar=batch.past_calendar[..., :0])
    assert_close(model(alone), model(batch)[..., :1])


@pytest.mark.parametrize("inverted", ["true", "false"])
def test_flash_equals_full(inverted):
    full, flash = (
        make_model(SHAPE, f"inverted={inverted}", f"attention={a}") for a in ("full", "flash")
    )
    batch = random_batch(SHAPE)
    assert_close(flash(batch), full(batch))


def test_encoder_decoder_equals_the_same_network_built_from_torchs_layers():
    model, batch = make_model(SHAPE, "model=transformer", "model.label_len=10"), random_batch(SHAPE)

    def embed(layer, values, calendar):
        kernel = layer.values.weight.view(64, 3, 5).mT
        tokens = F.conv1d(F.pad(values.mT, (1, 1), "circular"), kernel).mT
        return tokens + layer.calendar(calendar) + sinusoids(values.shape[1], 64)

    memory = embed(model.embed_past, batch.past, batch.past_calendar)
    for block in model.encoder:
        memory = stock_layer(block, 64, 8, 64, "gelu")(memory)
    tokens = embed(
        model.embed,
        torch.cat([batch.past[:, -10:], torch.zeros(4, 12, 5)], 1),
        torch.cat([batch.past_calendar[:, -10:], batch.future_calendar], 1),
    )
    mask = nn.Transformer.generate_square_subsequent_mask(22)
    tokens = stock_layer(model.blocks[0], 64, 8, 64, "gelu")(
        tokens, model.norm_memory(memory), mask
    )
    assert_close(model(batch), model.head(tokens)[:, -12:])


def test_sinusoids_and_fixed_calendar_tables():
    angles = torch.tensor([3, 3, 3 / 1e4**0.4, 3 / 1e4**0.4, 3 / 1e4**0.8])
    table = sinusoids(32, 5)
    assert_close(table[3], torch.where(torch.arange(5) % 2 == 0, angles.sin(), angles.cos()))
    fields = torch.tensor([[12.0, 31, 6, 23, 3]])
    assert_close(FieldEmbedding(5, 5, learned=False)(fields)[0], table[[12, 31, 6, 23, 3]].sum(0))


def test_distilling_equals_torchs_layers():
    distil, tokens = Distil(8), torch.randn(3, 96, 8)
    kernel = distil[0].weight.view(8, 3, 8).mT
    convolved = F.conv1d(F.pad(tokens.mT, (2, 2), "circular"), kernel, distil[0].bias)
    assert_close(distil(tokens), F.max_pool1d(F.elu(nn.BatchNorm1d(8)(convolved)), 3, 2, 1).mT)
    assert (distil(tokens).shape[1], distil(distil(tokens)).shape[1]) == (49, 26)


def test_attention_maps_on_request(model):
    maps = attention_maps(model, random_batch(SHAPE))
    assert list(maps) == ["net.blocks.0.mix.branch", "net.blocks.1.mix.branch"]
    for scores, weights in maps.values():
        assert scores.shape == (4, 8, 7, 7)
        assert_close(weights, scores.softmax(-1))
    informer = make_model(SHAPE, "inverted=false", "attention=probsparse")
    cross = attention_maps(informer, random_batch(SHAPE))["blocks.0.read.branch"].weights
    assert_close(cross.sum(-1), torch.ones(4, 8, 24))
    with pytest.raises(ValueError, match="FlowAttention forms no attention map"):
        attention_maps(make_model(SHAPE, "attention=flow"), random_batch(SHAPE))

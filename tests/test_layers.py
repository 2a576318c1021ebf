import pytest
import torch
from pytest import approx
from torch import nn
from torch.testing import assert_close

from varicast.layers.fast import attention, fast_layers
from varicast.layers.fast.dropout import FastDropout
from varicast.layers.fast.linear import _OneDnnLinear, prefers_onednn
from varicast.layers.fast.softmax import softmax_product
from varicast.layers.kernels import exact


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_is_unbiased_and_independent(rate, dtype):
    torch.manual_seed(0)
    dropout, ones = FastDropout(rate), torch.ones(1000, dtype=dtype)
    masks = torch.stack([dropout(ones) for _ in range(2000)]).double()
    assert masks.mean().item() == approx(1, abs=0.004)
    assert (masks == 0).double().mean().item() == approx(rate, abs=0.003)
    assert (masks == 0).double().mean(0).sub(rate).abs().max() < 0.05  # for every element
    for a, b in ((masks[1:], masks[:-1]), (masks[:, 1:], masks[:, :-1])):
        assert torch.corrcoef(torch.stack([a.flatten(), b.flatten()]))[0, 1].abs() < 0.005


def test_dropout_follows_the_seed_and_the_mode():
    dropout, x = FastDropout(0.3), torch.ones(3, 50, requires_grad=True)
    torch.manual_seed(1)
    first = dropout(x)
    torch.manual_seed(1)
    assert torch.equal(dropout(x), first)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
    assert dropout.eval()(x) is x


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    "strides",
    [(320, 1, 5), (40, 8, 1), (0, 0, 1), (640, 128, 2)],
    ids=["transposed", "overlapping", "expanded", "sliced"],
)
def test_fast_linear_equals_torchs(bias, strides):
    layer, values = nn.Linear(64, 80, bias=bias), torch.randn(2000, requires_grad=True)
    x = values.as_strided((3, 5, 64), strides)
    inputs, grad = [x, *layer.parameters()], torch.randn(3, 80, 5).mT
    fast, plain = _OneDnnLinear.apply(x, layer.weight, layer.bias), layer(x)
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(fast, inputs, grad), torch.autograd.grad(plain, inputs, grad))


@pytest.mark.parametrize("shape", [(3000, 20, 64), (2, 900_000), (1_500_000,)])
def test_large_masks_are_unbiased_and_differ_between_windows(shape):
    torch.manual_seed(0)
    masks = FastDropout(0.5)(torch.ones(shape))
    assert masks.mean() == pytest.approx(1, abs=0.01)
    assert (masks[1:] * masks[:-1]).mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("masked", [False, True])
def test_the_softmax_products_gradient(masked):
    scores, values, mask = torch.rand(3, 2, 4, 4, dtype=torch.float64)
    mask = (mask > 0.3) / 0.7 if masked else None
    expected = (scores.softmax(-1) * (1 if mask is None else mask)) @ values
    assert torch.allclose(softmax_product(scores, values, mask), expected)
    inputs = (scores.requires_grad_(), values.requires_grad_(), mask)
    assert torch.autograd.gradcheck(softmax_product, inputs)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_in_chunks_is_exact(causal, monkeypatch):
    monkeypatch.setattr(attention, "_SCORES_AT_ONCE", 150)
    parts = torch.randn(3, 5, 2, 6, 4, requires_grad=True)
    kernel = exact.FullAttention(0, causal=causal)
    with fast_layers(kernel):
        found = kernel(*parts)
    expected = torch.nn.functional.scaled_dot_product_attention(*parts, is_causal=causal)
    gradients = [torch.autograd.grad(y.square().sum(), parts) for y in (found, expected)]
    torch.testing.assert_close((found, gradients[0]), (expected, gradients[1]))


def test_cuda_gets_at_most_65535_sequences_at_once(monkeypatch):
    sizes, stock = [], torch.nn.functional.scaled_dot_product_attention

    def record(queries, *rest, **options):
        sizes.append(len(queries))
        return stock(queries, *rest, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", record)
    parts = torch.empty(3, 140_000, 2, 4, 8, device="meta")
    for kernel in (exact.FullAttention(0.1), exact.FlashAttention()):
        assert kernel(*parts).shape == parts[0].shape
    assert sizes == [65_535, 65_535, 8_930] * 2


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_fast_layers_leave_keys_and_subclasses_alone_and_are_undone():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), Doubling(2, 2))
    keys = list(model.state_dict())
    with pytest.raises(KeyError), fast_layers(model):
        with fast_layers(model):
            pass
        assert [type(layer) for layer in model[1:]] == [FastDropout, Doubling]
        assert list(model.state_dict()) == keys
        raise KeyError
    assert [type(layer) for layer in model] == [nn.Linear, nn.Dropout, Doubling]


def test_fast_layers_take_what_stock_layers_take(monkeypatch):
    monkeypatch.setattr("varicast.layers.fast.linear._MIN_WORK", 1)
    linear, x = nn.Linear(64, 64), torch.randn(3, 64, requires_grad=True)
    model = nn.ModuleList([linear, nn.Dropout(1.0), nn.Dropout(0.5), nn.LSTM(64, 8)])

    def results():
        [slope] = torch.autograd.grad(linear(x).square().sum(), x, create_graph=True)
        second = torch.autograd.grad(slope.square().sum(), linear.weight)
        return second, torch.vmap(linear)(x[None]), linear(x[0]), linear(x[:0]), model[1](x)

    with fast_layers(model):
        fast = results()
        assert model[2](torch.tensor(1.0)).item() in (0, 2)
        with torch.autocast("cpu", torch.bfloat16):
            assert model[3](linear(x), model[3](x)[1])[0].isfinite().all()
    assert_close(fast, results(), atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="torch has no MKL here")
@pytest.mark.parametrize(("vectors", "chosen"), [("AVX512", True), ("AVX2", False)])
def test_onednn_is_for_processors_with_avx512(vectors, chosen, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    assert prefers_onednn.__wrapped__() == chosen

import pytest
import torch
from pytest import approx
from torch import nn
from torch.testing import assert_close

from varicast.layers.dropout import Dropout
from varicast.layers.kernels import exact
from varicast.layers.linear import Linear, _OneDnnLinear
from varicast.layers.softmax import softmax_product


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_is_unbiased_and_independent(rate, dtype):
    torch.manual_seed(0)
    dropout, ones = Dropout(rate), torch.ones(1000, dtype=dtype)
    masks = torch.stack([dropout(ones) for _ in range(2000)]).double()
    assert masks.mean().item() == approx(1, abs=0.004)
    assert (masks == 0).double().mean().item() == approx(rate, abs=0.003)
    assert (masks == 0).double().mean(0).sub(rate).abs().max() < 0.05  # for every element
    for a, b in ((masks[1:], masks[:-1]), (masks[:, 1:], masks[:, :-1])):
        assert torch.corrcoef(torch.stack([a.flatten(), b.flatten()]))[0, 1].abs() < 0.005


def test_dropout_follows_the_seed_and_the_mode():
    dropout, x = Dropout(0.3), torch.ones(3, 50, requires_grad=True)
    torch.manual_seed(1)
    first = dropout(x)
    torch.manual_seed(1)
    assert torch.equal(dropout(x), first)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
    assert dropout.eval()(x) is x


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("bias", [True, False])
def test_fast_linear_equals_torchs(bias):
    layer = Linear(64, 80, bias=bias)
    x = torch.randn(3, 64, 5, requires_grad=True)
    inputs, grad = [x, *layer.parameters()], torch.randn(3, 80, 5).mT
    fast, plain = (
        _OneDnnLinear.apply(x.mT, layer.weight, layer.bias),
        nn.Linear.forward(layer, x.mT),
    )
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(fast, inputs, grad), torch.autograd.grad(plain, inputs, grad))


@pytest.mark.parametrize("shape", [(3000, 20, 64), (2, 900_000), (1_500_000,)])
def test_large_masks_are_unbiased_and_differ_between_windows(shape):
    torch.manual_seed(0)
    masks = Dropout(0.5)(torch.ones(shape))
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
def test_attention_in_pieces_is_exact(causal, monkeypatch):
    monkeypatch.setattr(exact, "_SCORES_AT_ONCE", 150)
    parts = torch.randn(3, 5, 2, 6, 4, requires_grad=True)
    found = exact.FullAttention(0, causal=causal)(*parts)
    expected = torch.nn.functional.scaled_dot_product_attention(*parts, is_causal=causal)
    gradients = [torch.autograd.grad(y.square().sum(), parts) for y in (found, expected)]
    torch.testing.assert_close((found, gradients[0]), (expected, gradients[1]))

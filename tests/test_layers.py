import pytest
import torch
from pytest import approx
from torch import nn
from torch.testing import assert_close

from varicast.layers.dropout import Dropout
from varicast.layers.linear import Linear, _OneDnnLinear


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

"""Each attention against its definition, written out one query at a time."""

import itertools
import math

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from varicast.layers.attention import SelfAttention
from varicast.layers.fast import fast_layers
from varicast.layers.kernels.exact import FlashAttention, FullAttention
from varicast.layers.kernels.flow import FlowAttention
from varicast.layers.kernels.lsh import LshAttention
from varicast.layers.kernels.probsparse import ProbSparseAttention


def inputs(queries, keys):
    torch.manual_seed(0)
    return [torch.randn(2, 3, n, 4, requires_grad=True) for n in (queries, keys, keys)]


def check(kernel, formula, q, k, v):
    """Compare values and gradients. Both sides start from one seed."""
    torch.manual_seed(1)
    with fast_layers(kernel):  # test_every_model.py compares these with the stock layers
        found = kernel.eval()(q, k, v)
    heads = []
    for b, h in itertools.product(range(2), range(3)):
        torch.manual_seed(1)
        heads.append(torch.stack(formula(q[b, h], k[b, h], v[b, h])))
    expected = torch.stack(heads).view_as(found)
    assert_close(found, expected, atol=1e-5, rtol=1e-4)
    grad = torch.randn_like(found)
    grads = [
        torch.autograd.grad(y, (q, k, v), grad, materialize_grads=True) for y in (found, expected)
    ]
    assert_close(*grads, atol=1e-4, rtol=1e-3)


def exact(q, k, v, i, causal):
    seen = i + 1 if causal else len(k)
    return (k[:seen] @ q[i] / math.sqrt(4)).softmax(0) @ v[:seen]


@pytest.mark.parametrize("length", [9, 130])
@pytest.mark.parametrize(
    ("kernel", "causal"),
    [
        (FullAttention(0.1), False),
        (FullAttention(0.1, causal=True), True),
        (FlashAttention(), False),
    ],
)
def test_exact_attention(kernel, causal, length):
    check(
        kernel,
        lambda q, k, v: [exact(q, k, v, i, causal) for i in range(length)],
        *inputs(length, length),
    )


@pytest.mark.parametrize(
    ("m", "s", "factor", "causal"),
    [(20, 20, 1, False), (20, 20, 2, True), (9, 30, 1, False), (1, 1, 1, True), (2, 2, 1, False)],
)
def test_probsparse(m, s, factor, causal):
    def formula(q, k, v):
        probes, active = (max(1, min(n, factor * math.ceil(math.log(n)))) for n in (s, m))
        drawn = torch.randint(s, (probes, m))
        sampled = [k[drawn[:, i]] @ q[i] for i in range(m)]
        ranked = sorted(range(m), key=lambda i: sampled[i].sum() / s - sampled[i].max())
        lazy = [v[: i + 1].sum(0) if causal else v.mean(0) for i in range(m)]
        return [exact(q, k, v, i, causal) if i in ranked[:active] else lazy[i] for i in range(m)]

    check(ProbSparseAttention(factor, causal=causal), formula, *inputs(m, s))


def test_probsparse_with_every_query_active_is_full():
    parts = inputs(12, 12)
    assert_close(ProbSparseAttention(4)(*parts), FullAttention(0)(*parts))


@pytest.mark.parametrize("m", [1, 8, 21])
def test_lsh(m):
    def formula(q, _, v):
        padded = -(-m // 8) * 8
        q, v = (torch.cat([x, torch.zeros(padded - m, 4)]) for x in (q, v))
        k = q / q.norm(dim=1, keepdim=True).clamp(min=1e-12)
        line = []
        for planes in torch.randn(4 * padded // 8, 4).chunk(4):
            buckets = torch.cat([q @ planes.T, -q @ planes.T], 1).argmax(1).tolist()
            line += sorted(range(padded), key=lambda i: (buckets[i], i))
        chunks = [line[start : start + 4] for start in range(0, len(line), 4)]
        outputs, totals = [[] for _ in q], [[] for _ in q]
        for number, chunk in enumerate(chunks):
            seen = chunk + chunks[number - 1]
            for i in chunk:
                scores = torch.stack(
                    [q[i] @ k[j] / 2 if j != i else torch.tensor(-5e4) for j in seen]
                )
                outputs[i].append(scores.softmax(0) @ v[seen])
                totals[i].append(scores.logsumexp(0))
        return [torch.stack(totals[i]).softmax(0) @ torch.stack(outputs[i]) for i in range(m)]

    check(LshAttention(), formula, *inputs(m, m))


@pytest.mark.parametrize(("m", "s"), [(7, 7), (5, 9)])
def test_flow(m, s):
    def formula(q, k, v):
        def dot(x, y):
            return (x + 1e-6) @ (y + 1e-6)

        a, b = q.sigmoid(), k.sigmoid()
        into, out = [dot(x, sum(b)) for x in a], [dot(x, sum(a)) for x in b]
        kept_in = [dot(x, sum(b[j] / out[j] for j in range(s))) for x in a]
        kept_out = [dot(x, sum(a[i] / into[i] for i in range(m))) for x in b]
        w = s * torch.stack(kept_out).softmax(0)
        gates = [(kept_in[i] * m / s).sigmoid() / into[i] for i in range(m)]
        return [gates[i] * sum(w[j] * (a[i] @ b[j]) * v[j] for j in range(s)) for i in range(m)]

    check(FlowAttention(), formula, *inputs(m, s))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "kernel", [FullAttention(0.1, causal=True), ProbSparseAttention(1, causal=True)]
)
def test_causal_outputs_ignore_later_values(kernel, training):
    q, k, v = inputs(140, 140)
    changed = torch.cat([v[:, :, :10], torch.randn(2, 3, 130, 4)], 2)
    outputs = []
    for values in (v, changed):
        torch.manual_seed(1)
        outputs.append(kernel.train(training)(q, k, values))
    assert torch.equal(outputs[0][:, :, :10], outputs[1][:, :, :10])
    assert not torch.equal(outputs[0][:, :, 10], outputs[1][:, :, 10])


@pytest.mark.parametrize(
    ("kernel", "quadratic"),
    [
        (FullAttention(0), True),
        (FlashAttention(), False),
        (ProbSparseAttention(1), False),
        (LshAttention(), False),
        (FlowAttention(), False),
    ],
)
def test_only_full_attention_holds_the_score_matrix(kernel, quadratic):
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            if isinstance(result, torch.Tensor):
                self.size = max(self.size, result.numel())
            return result

    tokens = torch.randn(1, 3000, 8)
    with Largest() as largest, fast_layers(kernel):
        SelfAttention(8, 1, kernel)(tokens).sum().backward()
    assert (largest.size > 3000**2 / 4) == quadratic


def test_legacy_merge_rereads_the_heads_without_transposing():
    standard, legacy = (
        SelfAttention(6, 3, FullAttention(0), legacy_merge=x) for x in (False, True)
    )
    legacy.project = standard.project
    standard.merge = legacy.merge = torch.nn.Identity()
    tokens = torch.randn(1, 5, 6)
    by_token, flat = standard(tokens).view(5, 3, 2), legacy(tokens).flatten()
    for h, i, f in itertools.product(range(3), range(5), range(2)):
        assert flat[(h * 5 + i) * 2 + f] == by_token[i, h, f]

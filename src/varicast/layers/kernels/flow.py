"""Flowformer's attention."""

from torch import Tensor

from varicast.layers.attention import Kernel

_EPSILON = 1e-6


def _flow(tokens: Tensor, others: Tensor) -> Tensor:
    """(token + ε) · (others + ε): from [B, H, M, d] and [B, H, 1, d] to [B, H, 1, M], in fp32."""
    others = others + _EPSILON
    return (others @ tokens.mT).float() + _EPSILON * others.sum(-1, keepdim=True)


class FlowAttention(Kernel):
    """Linear attention that conserves the flow through each token (Wu et al., ICML 2022)."""

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        sinks, sources = queries.sigmoid(), keys.sigmoid()
        n_sinks, n_sources = sinks.shape[2], sources.shape[2]
        incoming = _flow(sinks, sources.sum(2, keepdim=True))  # [B, H, 1, M]
        outgoing = _flow(sources, sinks.sum(2, keepdim=True))  # [B, H, 1, S]
        conserved_incoming = _flow(sinks, outgoing.reciprocal() @ sources)
        conserved_outgoing = _flow(sources, incoming.reciprocal() @ sinks)
        competition = n_sources * conserved_outgoing.softmax(-1)
        allocation = (conserved_incoming * (n_sinks / n_sources)).sigmoid() / incoming
        summary = sources.mT @ (values * competition.mT.to(values.dtype))  # [B, H, d, d]
        return (sinks @ summary) * allocation.mT.to(values.dtype)

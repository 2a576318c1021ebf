"""One Transformer: five attentions, inverted or not."""

from functools import partial
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt
from torch import nn

from varicast.batch import DataShape
from varicast.layers.attention import Kernel
from varicast.layers.blocks import Activation, Stack
from varicast.layers.convolution import Distil
from varicast.layers.embedding import Embed, StepEmbedding
from varicast.layers.kernels.exact import FlashAttention, FullAttention
from varicast.layers.kernels.flow import FlowAttention
from varicast.layers.kernels.lsh import LshAttention
from varicast.layers.kernels.probsparse import ProbSparseAttention
from varicast.layers.parts import Parts
from varicast.models.inverted import Ablation, InvertedTransformer
from varicast.models.normalised import Normalised
from varicast.models.options import Rate
from varicast.models.stepwise import StepDecoder


def transformer(
    shape: DataShape,
    *,
    inverted: bool,
    attention: Literal["full", "flash", "probsparse", "lsh", "flow"] | None,
    ablation: Ablation | None,
    d_model: PositiveInt,
    n_heads: PositiveInt,
    e_layers: PositiveInt,
    d_ff: PositiveInt,
    dropout: Rate,
    activation: Activation,
    use_norm: bool,
    d_layers: PositiveInt | None,
    label_len: NonNegativeInt | Literal["auto"] | None,
    embed: Embed | None,
    factor: PositiveInt | None,
    head_merge: Literal["standard", "legacy"] | None,
    distil: bool | None,
) -> nn.Module:
    """Assemble a variant. The options that it lacks are None: see `needs` in its config."""
    parts = Parts(d_model, n_heads, d_ff, dropout, activation, legacy_merge=head_merge == "legacy")

    def decoder_kernel(*, causal: bool = False) -> Kernel:
        if factor is None:
            return FullAttention(dropout, causal=causal)
        return ProbSparseAttention(factor, causal=causal)

    encoder_only = {"flash": FlashAttention, "lsh": LshAttention, "flow": FlowAttention}
    kernel = encoder_only.get(str(attention), decoder_kernel)

    if inverted:
        net: nn.Module = InvertedTransformer(shape, parts, kernel, e_layers, ablation or "baseline")
        return Normalised(net) if use_norm else net

    encoder = Stack()
    for layer in range(e_layers):
        if layer and distil:
            encoder.append(Distil(d_model))
        encoder.append(parts.encoder_block(kernel()))
    embedding = partial(
        StepEmbedding,
        variates=shape.variates,
        calendar=len(shape.calendar),
        d_model=d_model,
        embed=embed or "timeF",
        dropout=dropout,
    )
    if d_layers is None:
        net = StepDecoder(shape, d_model, embedding, encoder, known=shape.seq_len)
    else:
        decoder = Stack(
            parts.decoder_block(decoder_kernel(causal=True), decoder_kernel())
            for _ in range(d_layers)
        )
        known = label_len if isinstance(label_len, int) else min(48, shape.seq_len // 2)
        net = StepDecoder(shape, d_model, embedding, decoder, known, encoder)
    return Normalised(net) if use_norm else net

"""One Transformer: five attentions, inverted or not."""

from dataclasses import replace
from typing import Literal

from pydantic import PositiveInt
from torch import nn

from varicast.batch import DataShape
from varicast.layers.attention import Kernel
from varicast.layers.blocks import Activation, Stack
from varicast.layers.convolution import Distil
from varicast.layers.embedding import Embed
from varicast.layers.kernels.exact import FlashAttention, FullAttention
from varicast.layers.kernels.flow import FlowAttention
from varicast.layers.kernels.lsh import LshAttention
from varicast.layers.kernels.probsparse import ProbSparseAttention
from varicast.layers.parts import Parts
from varicast.models.independent import Independent
from varicast.models.inverted import Ablation, InvertedTransformer
from varicast.models.normalised import Normalised
from varicast.models.options import LabelLen, Rate
from varicast.models.stepwise import StepDecoder, known_steps, step_embedding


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
    label_len: LabelLen | None,
    embed: Embed | None,
    factor: PositiveInt | None,
    head_merge: Literal["standard", "legacy"] | None,
    distil: bool | None,
    independent: bool | None,
) -> nn.Module:
    """Assemble a variant. The options that it lacks are None: see `needs` in its config."""
    parts = Parts(d_model, n_heads, d_ff, dropout, activation, legacy_merge=head_merge == "legacy")
    targets = shape.targets

    def decoder_kernel(*, causal: bool = False) -> Kernel:
        if factor is None:
            return FullAttention(dropout, causal=causal)
        return ProbSparseAttention(factor, causal=causal)

    encoder_only = {"flash": FlashAttention, "lsh": LshAttention, "flow": FlowAttention}
    kernel = encoder_only.get(str(attention), decoder_kernel)

    if inverted:
        net: nn.Module = InvertedTransformer(shape, parts, kernel, e_layers, ablation or "baseline")
        return Normalised(net, targets) if use_norm else net

    if independent:
        shape = replace(shape, variates=1, targets=None)
    encoder = Stack()
    for layer in range(e_layers):
        if layer and distil:
            encoder.append(Distil(d_model))
        encoder.append(parts.encoder_block(kernel()))
    embedding = step_embedding(shape, d_model, embed or "timeF", dropout)
    if d_layers is None:
        net = StepDecoder(shape, d_model, embedding, encoder, known=shape.seq_len)
    else:
        decoder = Stack(
            parts.decoder_block(decoder_kernel(causal=True), decoder_kernel())
            for _ in range(d_layers)
        )
        known = known_steps(shape, "auto" if label_len is None else label_len)
        net = StepDecoder(shape, d_model, embedding, decoder, known, encoder)
    net = Independent(net) if independent else net
    return Normalised(net, targets) if use_norm else net

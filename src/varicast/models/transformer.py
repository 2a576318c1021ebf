"""Build a Transformer with any attention, inverted or not."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pydantic import PositiveInt
from torch import nn

from varicast.batch import DataShape
from varicast.layers.ablations import Ablation, BlockAblation, ablation_of
from varicast.layers.attention import Kernel
from varicast.layers.blocks import Activation, Stack
from varicast.layers.convolution import Distil
from varicast.layers.embedding import Embed
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.parts import Parts
from varicast.models.base.encoder_decoder import EncoderDecoder, resolve_label_len, step_embedding
from varicast.models.base.options import LabelLen, Rate
from varicast.models.itransformer import InvertedTransformer
from varicast.models.wrappers.independent import Independent
from varicast.models.wrappers.normalised import Normalised


def transformer(
    shape: DataShape,
    *,
    inverted: bool,
    attention: Callable[..., Kernel] | None,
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

    kernel: Any = attention or partial(FullAttention, dropout)
    if factor is not None:
        kernel = partial(kernel, factor=factor)

    if inverted:
        components = ablation_of(BlockAblation, ablation)
        net: nn.Module = InvertedTransformer(shape, parts, kernel, e_layers, components)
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
        net = EncoderDecoder(shape, d_model, embedding, encoder, label_len=shape.seq_len)
    else:
        # An attention without a causal form serves the encoder alone.
        has_causal_form = "causal" in inspect.signature(kernel).parameters
        decoder_kernel = kernel if has_causal_form else partial(FullAttention, dropout)
        decoder = Stack(
            parts.decoder_block(decoder_kernel(causal=True), decoder_kernel())
            for _ in range(d_layers)
        )
        label_len = resolve_label_len(shape, "auto" if label_len is None else label_len)
        net = EncoderDecoder(shape, d_model, embedding, decoder, label_len, encoder)
    net = Independent(net) if independent else net
    return Normalised(net, targets) if use_norm else net

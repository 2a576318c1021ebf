"""Similarity measures: Pearson correlation and CKA."""

import torch
from torch import Tensor


def correlations(series: Tensor) -> Tensor:
    """Pearson correlations between the rows of [..., N, steps]; 0 for a constant row."""
    unit = unit_rows(series)
    return unit @ unit.mT


def unit_rows(series: Tensor) -> Tensor:
    """Each row centred and of length 1; all 0 if it is constant. NaN counts as the row's mean."""
    series = series.double()
    centred = (series - series.nanmean(-1, keepdim=True)).nan_to_num()
    return centred / centred.norm(dim=-1, keepdim=True).clamp(min=1e-6)


def off_diagonal_correlation(first: Tensor, second: Tensor) -> Tensor:
    """Pearson's correlation between the entries off the diagonals of two [..., N, N]."""
    off = ~torch.eye(first.shape[-1], dtype=torch.bool)
    return (unit_rows(first[..., off]) * unit_rows(second[..., off])).sum(-1)


def cka(first: Tensor, second: Tensor) -> float:
    """Linear centred kernel alignment (Kornblith et al. 2019), from two Gram matrices XXᵀ."""
    a, b = (g - g.mean(0) - g.mean(1, keepdim=True) + g.mean() for g in (first, second))
    return float((a * b).sum() / (a.norm() * b.norm()).clamp(min=1e-300))

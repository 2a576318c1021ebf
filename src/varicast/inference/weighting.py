"""Weights for an ensemble: a prior, moved as far as the evidence goes. M counts the members."""

import math

import torch
from torch import Tensor

LEVELS = (0.1, 0.5, 0.9)

# Leaving the prior by one nat must gain this share of the loss, over the number of horizons.
_CAUTION = 1.0
# A member with less weight than this is not worth its time in every later forecast.
_LEAST_WEIGHT = 0.03
_STEPS = 100


def pinball(errors: Tensor) -> Tensor:
    """Twice the mean pinball loss of errors [..., 3, values], each truth - quantile."""
    levels = errors.new_tensor(LEVELS)[:, None]
    return 2 * (errors * levels - errors.clamp(max=0)).mean((-2, -1))


def independent_horizons(series: Tensor, positions: Tensor, pred_len: int) -> float:
    """Windows that overlap count once. Series move together, so they count by their root."""
    blocks = torch.stack([series, (positions - positions.min()) // pred_len]).unique(dim=1)
    return min(blocks.shape[1], len(series)) / math.sqrt(len(series.unique()))


def fit_weights(errors: Tensor, prior: Tensor, horizons: float) -> Tensor:
    """[M], from the scaled `errors` [M, 3, values] of the members' quantiles.

    They minimise the pinball loss of the weighted mean, relative to that under the prior, plus
    their Kullback-Leibler divergence from the prior, which counts for less the more `horizons`
    the errors come from.
    """
    prior = prior.double() / prior.sum()
    errors, logits = errors.double(), prior.log().requires_grad_()
    at_prior = pinball(torch.tensordot(prior, errors, 1))
    if not at_prior > 0:  # no error at all, or no value to judge by
        return prior.float()
    optimizer = torch.optim.Adam([logits], 0.1, betas=(0.7, 0.9))
    with torch.enable_grad():
        for step in range(_STEPS):
            optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / _STEPS)
            weights = logits.softmax(0)
            divergence = weights @ (logits.log_softmax(0) - prior.log())
            loss = pinball(torch.tensordot(weights, errors, 1)) / at_prior
            optimizer.zero_grad()
            (loss + _CAUTION / horizons * divergence).backward()
            optimizer.step()
    weights = logits.detach().softmax(0)
    weights[weights < weights.max().clamp(max=_LEAST_WEIGHT)] = 0
    return (weights / weights.sum()).float()

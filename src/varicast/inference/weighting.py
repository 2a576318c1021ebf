"""Weights for an ensemble: a prior, moved as far as the evidence goes. M counts the members."""

import torch
from torch import Tensor

_LEVELS = (0.1, 0.5, 0.9)

# The weight of the prior, in horizons. Of 0.3, 1, 3 and 10, this did best on development windows.
_PRIOR_HORIZONS = 1.0
# A member with less weight than this is not worth its time in every later forecast.
_LEAST_WEIGHT = 0.03
_STEPS = 100


def _pinball(errors: Tensor) -> Tensor:
    """Twice the mean pinball loss of errors [..., 3, values], each truth - quantile."""
    levels = errors.new_tensor(_LEVELS)[:, None]
    return 2 * (errors * levels - errors.clamp(max=0)).mean((-2, -1))


def fit_weights(errors: Tensor, prior: Tensor, horizons: float) -> Tensor:
    """[M], from the scaled `errors` [M, 3, values] of the members' quantiles.

    They minimise the log of the weighted mean's pinball loss, plus their Kullback-Leibler
    divergence from the prior, which counts for less with more independent `horizons`.
    """
    prior = prior.double() / prior.sum()
    errors, logits = errors.double(), prior.log().requires_grad_()
    if not errors.any():  # no error at all, or no value to judge by
        return prior.float()
    optimizer = torch.optim.Adam([logits], 0.1, betas=(0.7, 0.9))
    with torch.enable_grad():
        for step in range(_STEPS):
            optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / _STEPS)
            weights = logits.softmax(0)
            divergence = weights @ (logits.log_softmax(0) - prior.log())
            loss = (_pinball(torch.tensordot(weights, errors, 1)) + 1e-9).log()
            optimizer.zero_grad()
            (loss + _PRIOR_HORIZONS * divergence / horizons).backward()
            optimizer.step()
    weights = logits.detach().softmax(0)
    weights[weights < weights.max().clamp(max=_LEAST_WEIGHT)] = 0
    return (weights / weights.sum()).float()

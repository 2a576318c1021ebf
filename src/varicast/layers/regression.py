"""Ridge regression within each window, of a series on its known-future columns."""

import torch
from torch import Tensor

# The oldest row of a look-back weighs exp(-1.5) of the newest.
_FORGETTING = 1.5
# The penalty, in rows at which a standardised column changes by 1: one, and a share of all.
_PENALTY_SHARE = 0.01


def known_effect(series: Tensor, observed: Tensor, known: Tensor, lag: int) -> Tensor:
    """What the columns `known` [B, K, L + T] add to `series` [B, N, L] at each step: [B, N, L + T].

    Changes over `lag` steps are regressed on changes, so neither level nor season is taken for an
    effect. Each column has one slope below its training mean and one above.
    """
    length = series.shape[-1]
    basis = torch.cat([known, known.abs()], 1)
    inputs = (basis[..., lag:length] - basis[..., : length - lag])[:, None]  # [B, 1, 2K, L - lag]
    changes = series[..., lag:] - series[..., :-lag]
    recency = torch.linspace(-_FORGETTING, 0, length - lag, device=series.device).exp()
    weights = observed[..., lag:] * observed[..., :-lag] * recency
    weighted = weights[:, :, None] * inputs
    penalty = 1 + _PENALTY_SHARE * weights.sum(-1)[..., None, None]
    gram = weighted @ inputs.mT + penalty * torch.eye(basis.shape[1], device=series.device)
    return _solve(gram, weighted @ changes[..., None]) @ basis


def _solve(matrix: Tensor, right: Tensor) -> Tensor:
    """Gauss-Jordan elimination for a positive definite matrix. ONNX has no `linalg.solve`."""
    system = torch.cat([matrix, right], -1)
    for index, unit in enumerate(torch.eye(matrix.shape[-1], device=matrix.device)):
        row = system[..., index, None, :] / system[..., index, index, None, None]
        system = system - (system[..., index] - unit)[..., None] * row
    return system[..., -1]

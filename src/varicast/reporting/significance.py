"""A Diebold-Mariano test that keeps its level when forecast windows overlap."""

import numpy as np
from numpy.typing import NDArray


def diebold_mariano(differences: NDArray[np.floating], horizon: int) -> float | None:
    """The two-sided p-value for a mean of 0 in loss differences at consecutive forecast origins.

    The long-run variance is the equal-weighted cosine estimate of Lazarus, Lewis, Stock and Watson
    (2018), under which the statistic follows Student's t. Returns None for too few windows.
    """
    from scipy.fft import dct
    from scipy.special import stdtr

    windows = len(differences)
    # The first bound is theirs. The second keeps every cosine's period above six horizons, where
    # the overlap of windows leaves the spectrum nearly flat.
    cosines = int(min(0.4 * windows ** (2 / 3), windows / (3 * horizon)))
    if cosines < 1 or not np.isfinite(differences).all():
        return None
    total, *waves = dct(differences.astype(float), norm="ortho")[: cosines + 1]
    if not (deviation := np.sqrt(np.mean(np.square(waves)))):
        return float(total == 0)
    return float(2 * stdtr(cosines, -abs(total / deviation)))

"""Which variates lead which, in the test rows."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from varicast.analysis.heatmaps import MOST_NAMES, Heatmaps
from varicast.analysis.run import AnalysedRun, Finding
from varicast.analysis.similarity import unit_rows
from varicast.errors import NotApplicable
from varicast.reporting.pictures import panels

_MOST_ROWS, _LONGEST_LAG, _MOST_PAIRS = 4096, 48, 1000


def strongest_lags(values: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    """For [N, rows]: by how many rows variate i leads j, and their correlation at that lag.

    Changes are correlated and not levels, which trends and seasons make alike at every lag.
    """
    changes = unit_rows(values.diff()).float()
    peak, lags = changes @ changes.T, torch.zeros(len(values), len(values))
    for lag in range(1, longest + 1):
        leading = changes[:, :-lag] @ changes[:, lag:].T
        for found, steps in ((leading, lag), (leading.T, -lag)):
            better = found.abs() > peak.abs()
            peak, lags = torch.where(better, found, peak), lags.masked_fill(better, steps)
    return lags, peak


def lags(run: AnalysedRun) -> Finding:
    shape, names = run.shape, run.variates
    if run.series.has_ids:
        raise NotApplicable("it takes variates on one clock: see dataset.layout=wide")
    end = min(len(run.series), int(run.origins[-1]) + shape.pred_len)
    start = max(int(run.origins[0]), end - _MOST_ROWS)
    longest = min(_LONGEST_LAG, shape.seq_len, (end - start) // 4)
    if shape.variates < 2 or not longest:
        raise NotApplicable("it takes two variates or more, and four test rows")
    values = run.store.scaler.apply(run.series.values[start:end])[:, : shape.variates]
    lag, peak = (x.numpy() for x in strongest_lags(torch.from_numpy(values).T, longest))
    floor = 4 / (end - start) ** 0.5  # four standard errors of a correlation of noise
    clear = np.abs(peak) > floor

    leader, follower = np.nonzero(clear & ((lag > 0) | np.triu(lag == 0, 1)))
    pairs = pd.DataFrame(
        {
            "leader": np.array(names)[leader],
            "follower": np.array(names)[follower],
            "lag": lag[leader, follower].astype(int),
            "correlation": peak[leader, follower],
        }
    ).sort_values("correlation", key=abs, ascending=False)

    # Of many variates, those in the strongest pairs; the rest would drown them.
    ranked = np.column_stack([leader, follower])[pairs.index].ravel()
    shown = np.sort(pd.unique(np.concatenate([ranked, np.arange(len(names))]))[:MOST_NAMES])
    lag, peak, clear = (matrix[np.ix_(shown, shown)] for matrix in (lag, peak, clear))
    maps = Heatmaps([names[index] for index in shown], peak)
    figure, [[left, right]] = panels(1, 2, (5.8, 5))
    limit = max(1, np.abs(lag[clear]).max(initial=0))
    image = maps.draw(left, np.where(clear, lag, np.nan), "Lag of the strongest link", limit)
    left.set_facecolor("0.6")
    figure.colorbar(image, shrink=0.7, label="steps by which the row leads the column")
    image = maps.draw(right, peak, "Correlation at that lag")
    figure.colorbar(image, shrink=0.7, label="correlation of step-to-step changes")
    title = f"Lead and lag within ±{longest} steps; grey where the link is under {floor:.2f}"
    if len(shown) < len(names):
        title += f"\nThe {len(shown)} most strongly linked of {len(names)} variates"
    figure.suptitle(title)

    numbers = {"linked_pairs": len(pairs), "lagged_pairs": int((pairs["lag"] > 0).sum())}
    return Finding(figure, numbers, {"lags": pairs[:_MOST_PAIRS]})

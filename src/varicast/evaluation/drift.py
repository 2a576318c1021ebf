"""Test whether a run's errors on new rows are worse than those that it recorded."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from varicast.batch import DataShape
from varicast.errors import UserError
from varicast.runs.folder import RunFolder
from varicast.runs.windows import ErrorHistory

FALSE_ALARMS = 0.01
"""The share of checks that may report drift where there is none."""
# Smaller changes are no drift, however certain: of the MAE as a ratio, and of the coverage.
_LEAST_RATIO, _LEAST_DROP = 1.2, 0.05
# Without enough recorded windows for a test, the ratio of MAEs that counts.
_GROSS_IN_TABLE, _GROSS_IN_PANEL = 3, 2
_BLOCKS, _FEWEST_DEGREES = 6, 3


def recorded_history(folder: Path) -> ErrorHistory:
    """The run's errors by origin. If it stored none, its overall scores stand for one origin."""
    if history := ErrorHistory.read(folder):
        return history
    if (record := RunFolder(folder).finished()) is None:
        raise UserError(f"Drift is measured against a run's result.json, and {folder} has none.")
    scores = record["test"] or record["val"]
    missed = 1 - scores.get("coverage", {}).get("80", 0.8)
    return ErrorHistory(np.zeros(1, np.int64), np.array([scores["mae"]]), np.array([missed]))


def drift_verdict(recorded: ErrorHistory, new: ErrorHistory, shape: DataShape) -> dict[str, Any]:
    """Whether it has `drifted`, a `message`, and the figures of the `mae` and the `coverage`."""
    mae, mae_before, missed, missed_before = (
        float(x.mean()) for x in (new.errors, recorded.errors, new.misses, recorded.misses)
    )
    # The rows that the targets of the new windows span, and the distance between recorded windows.
    span = int(np.ptp(new.origins)) + shape.pred_len
    spacing = max(1.0, np.ptp(recorded.origins) / max(1, len(recorded.origins) - 1))
    p_mae, p_missed = (
        _p_of_rise(before, now, span, spacing, shape.pred_len)
        for before, now in ((recorded.errors, mae), (recorded.misses, missed))
    )
    if p_mae is None or p_missed is None:
        gross = _GROSS_IN_PANEL if shape.panel else _GROSS_IN_TABLE
        worse, fewer = mae > gross * mae_before + 1e-6, False
        basis = f" The run recorded too few windows for a test, so only {gross}x the MAE counts."
    else:
        worse = p_mae < FALSE_ALARMS / 2 and mae > _LEAST_RATIO * mae_before + 1e-6
        fewer, basis = p_missed < FALSE_ALARMS / 2 and missed > missed_before + _LEAST_DROP, ""
    what = " and ".join(name for name, found in (("error", worse), ("coverage", fewer)) if found)
    return {
        "drifted": worse or fewer,
        "message": (
            f"{f'Drift in {what}' if what else 'No drift'}: the MAE is {mae:.4g} against "
            f"{mae_before:.4g} recorded, and the 80% intervals hold {1 - missed:.1%} against "
            f"{1 - missed_before:.1%}.{basis}"
        ),
        "mae": {"new": mae, "recorded": mae_before, "p": p_mae, "drifted": worse},
        "coverage": {
            "new": 1 - missed,
            "recorded": 1 - missed_before,
            "p": p_missed,
            "drifted": fewer,
        },
    }


def _p_of_rise(
    recorded: NDArray[np.floating], new_mean: float, span: int, spacing: float, horizon: int
) -> float | None:
    """The one-sided p-value of a mean over `span` rows; None for too short a record.

    The variance is that of overlapping batch means (Meketon and Schmeiser, 1984), in batches as
    long as the new rows if the record holds several. Beyond that it falls with the rows spanned,
    since windows overlap. A cube root takes out the skew of mean errors.
    """
    from scipy.special import stdtr

    size = max(1, min(len(recorded) // _BLOCKS, int((span - horizon) / spacing) + 1))
    batch, whole = ((count - 1) * spacing + horizon for count in (size, len(recorded)))
    degrees = min(1.5 * (whole / batch - 1), len(recorded) - 1)
    if degrees < _FEWEST_DEGREES:
        return None
    sums, mean = np.r_[0, recorded.cumsum(dtype=float)], recorded.mean(dtype=float)
    variance = np.mean(((sums[size:] - sums[:-size]) / size - mean) ** 2) / (1 - batch / whole)
    if not (deviation := np.sqrt(variance * batch * (1 / span + 1 / whole))):
        return float(new_mean <= mean)
    return float(stdtr(degrees, -3 * (np.cbrt(new_mean / mean) - 1) * mean / deviation))

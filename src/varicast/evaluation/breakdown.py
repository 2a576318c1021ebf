"""Scores by target and by series."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varicast.data.windows import WindowStore
from varicast.evaluation.metrics import SCALE_FREE, ForecastErrors, json_scores
from varicast.io.outputs import table_writer

_SHOWN = ("mse", "mae", "original_mae", *SCALE_FREE)
_MOST_IN_RECORD = 100
"""More targets would swell `result.json`, of which a report reads thousands."""


def _targets(store: WindowStore) -> list[str]:
    return [store.series.columns[index] for index in store.shape.scored]


def by_target(errors: ForecastErrors, store: WindowStore) -> dict[str, Any]:
    """The key `by_target` of `result.json`, if it has one."""
    targets, means = _targets(store), errors.means(0)
    if len(targets) > _MOST_IN_RECORD:
        return {}
    scores = {
        target: json_scores({name: means[name][index] for name in _SHOWN if name in means})
        for index, target in enumerate(targets)
    }
    return {"by_target": scores}


def by_series(errors: ForecastErrors, store: WindowStore) -> pd.DataFrame:
    """A row for each series and target: the ids, `target`, the number of `values`, the scores."""
    targets, ids, means = _targets(store), store.series.ids, errors.means(())
    scores = {name: means[name].ravel() for name in _SHOWN if name in means}
    counts = {"target": np.tile(targets, len(ids)), "values": means["values"].ravel().astype(int)}
    labels = ids.iloc[np.arange(len(ids)).repeat(len(targets))].reset_index(drop=True)
    return pd.concat([labels, pd.DataFrame(counts | scores)], axis=1)


def write_breakdown(table: pd.DataFrame, folder: Path) -> None:
    """Write `scores.csv`, where it says more than `result.json` does."""
    if table.columns[1] != "values" or len(table) > _MOST_IN_RECORD:
        with table_writer(folder / "scores.csv", force=True) as write:
            write(table)

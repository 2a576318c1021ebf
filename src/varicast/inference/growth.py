"""Compare a table with the one that a run was trained on."""

import numpy as np

from varicast.data.dataset import SplitDataset
from varicast.data.timeline import Rows, first_rows_after, ranges, row_times
from varicast.inference.checkpoint import NEVER, Checkpoint
from varicast.inference.phase import matching_row
from varicast.io.panel import Panel


def last_times(stored: Checkpoint) -> Rows:
    """For each series of the training file, the `row_times` of its last value."""
    series, ends, first_rows = stored.tail
    times = row_times(series, ends - 1) + (first_rows if series.times is None else 0)
    return np.where(ends > series.offsets[:-1], times, NEVER)


def times_in(panel: Panel, stored: Checkpoint, times: Rows) -> Rows:
    """Convert a time for each series of the training file to one for each series of `panel`."""
    if panel.times is None:
        return times - (matching_row(stored.tail, panel.values) or 0)
    known = stored.series_indices(panel)
    return np.where(known < 0, NEVER if panel.clock is None else times.max(), times[known])


def first_new_rows(stored: Checkpoint, panel: Panel) -> Rows:
    """[S]: each series' first row after the end of the training file."""
    return first_rows_after(panel, row_times, times_in(panel, stored, last_times(stored)))


def change_besides_growth(stored: Checkpoint, dataset: SplitDataset) -> str | None:
    """How the data differs from the training file with further rows, if it does."""
    (old, ends, first_rows), new = stored.tail, dataset.series
    if old.columns != new.columns or old.categories != new.categories:
        return "the file has other columns or labels"
    if old.schema.freq != new.schema.freq or stored.shape != dataset.shape:
        return "the file has another step or layout"
    known = stored.series_indices(new)
    if np.count_nonzero(known >= 0) < old.series_count:
        return "a series has left the file"
    firsts, known = first_new_rows(stored, new)[known >= 0], known[known >= 0]
    # A stored series' first row may hold values that were carried forward into it.
    counts = (ends - old.offsets[:-1] - 1)[known].clip(0)
    before, now = ranges(ends[known] - counts, ends[known]), ranges(firsts - counts, firsts)
    if (now < 0).any() or (new.times is None and firsts[0] != first_rows[0] + ends[0]):
        return "the last rows of the run's file have moved"
    was, is_ = (x.values[rows, : stored.shape.variates] for x, rows in ((old, before), (new, now)))
    same_times = new.times is None or np.array_equal(row_times(old, before), row_times(new, now))
    # A cell that was empty may have been reported late. Other formats may round the last digit.
    if same_times and (np.isclose(was, is_, rtol=1e-9, atol=0) | np.isnan(was)).all():
        return None
    return "the last rows of the run's file have changed"

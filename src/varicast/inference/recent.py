"""The rows that a forecast starts from: each series' look-back and its known future."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from varicast.batch import DataShape
from varicast.data.timeline import (
    Rows,
    cut_to,
    have_ended,
    interval_of,
    last_ticks,
    ranges,
    row_labels,
    row_ticks,
    series_names,
)
from varicast.data.windows import forward_filled
from varicast.errors import UserError, listed
from varicast.io.panel import Panel

_MOST_CODES = 8
_MOST_NAMED = 20


class Recent(NamedTuple):
    series: Panel
    ends: Rows
    """[S]: the row after each one's last target value."""
    first_rows: Rows
    """[S]: how many earlier rows each one has had."""


def recent_rows(recent: Recent, shape: DataShape) -> Recent:
    """Cut each series to a look-back and a horizon. Earlier values fill its first row."""
    panel, ends = recent.series, recent.ends
    starts = np.maximum(panel.offsets[:-1], ends - shape.seq_len)
    stops = np.minimum(panel.offsets[1:], ends + shape.pred_len)
    cut = cut_to(panel, starts, stops)
    values, offsets = cut.values, cut.offsets
    for series, column in zip(*np.nonzero(np.isnan(values[offsets[:-1]])), strict=True):
        earlier = panel.values[panel.offsets[series] : starts[series], column]
        values[offsets[series], column] = next(iter(earlier[~np.isnan(earlier)][-1:]), np.nan)
    first_rows = recent.first_rows + starts - panel.offsets[:-1]
    return Recent(cut, offsets[:-1] + ends - starts, first_rows)


def forecast_windows(recent: Recent, shape: DataShape) -> tuple[Recent, list[str]]:
    """The series that can be forecast, each regular up to the end of its horizon; and warnings."""
    started, warnings = _with_borrowed_history(recent, shape)
    cut = recent_rows(started, shape)
    chosen, left_out = _forecastable(cut, shape)
    warnings += left_out
    windows = _on_grid(cut, chosen, shape)
    warnings += _check_gaps(cut, chosen, shape)
    warnings += _stale_columns(windows, shape)
    return windows, warnings + _fill_known_columns(windows, recent.series, shape)


def _with_borrowed_history(recent: Recent, shape: DataShape) -> tuple[Recent, list[str]]:
    """Give a series that begins in the horizon the look-back of a running one.

    That is the one of median level among those with the same labels, or else among all.
    """
    panel, ends = recent.series, recent.ends
    starts, stops = panel.offsets[:-1], panel.offsets[1:]
    if panel.clock is None or (ends > starts).all() or (ends == starts).all():
        return recent, []
    last, present = last_ticks(panel, ends)
    running = np.flatnonzero((ends > starts) & (last == present))
    history = np.maximum(starts, ends - shape.seq_len)
    levels = [np.nanmean(panel.values[history[i] : ends[i], shape.scored[0]]) for i in running]
    running = running[np.argsort(levels)]
    labels = panel.static.to_numpy()[:, np.array(shape.static, int) > 0]
    pieces = np.stack([[starts, starts], [starts, stops]]).transpose(1, 2, 0)  # [2, S, 2]
    new = []
    for series in np.flatnonzero(ends == starts):
        ticks = row_ticks(panel, np.arange(starts[series], stops[series]))
        if present + 1 in ticks:
            alike = running[(labels[running] == labels[series]).all(1)]
            peers = alike if len(alike) else running
            peer, first = peers[len(peers) // 2], starts[series] + (ticks <= present).sum()
            pieces[:, series] = [history[peer], first], [ends[peer], stops[series]]
            new.append(series)
    if not new:
        return recent, []
    joined = cut_to(panel, *pieces)
    ends = joined.offsets[:-1] + ends - starts + pieces[1, :, 0] - pieces[0, :, 0]
    names = listed(series_names(panel, np.array(new)), _MOST_NAMED)
    warning = (
        f"{len(new):,} series have no value yet, and are forecast like a typical one: {names}."
    )
    return Recent(joined, ends, recent.first_rows), [warning]


def _forecastable(recent: Recent, shape: DataShape) -> tuple[Rows, list[str]]:
    panel, ends = recent.series, recent.ends
    no_future = (panel.offsets[1:] == ends) & bool(shape.covariates)
    reasons = {
        "have no target value": ends == panel.offsets[:-1],
        "ended long before the rest": have_ended(panel, ends, shape.pred_len),
        "have no rows for the known columns past their last value": no_future,
    }
    kept, warnings = np.ones(len(ends), bool), []
    for reason, members in reasons.items():
        members = members & kept
        if members.any() and (kept & ~members).any():
            names = listed(series_names(panel, members), _MOST_NAMED)
            warnings.append(f"No forecast for {members.sum():,} series that {reason}: {names}.")
            kept &= ~members
    return np.flatnonzero(kept), warnings


def _steps_from_origin(recent: Recent) -> Rows:
    """Each row's step, counted from the origin of its series, with long gaps at their length."""
    panel, breaks = recent.series, np.array(recent.series.breaks, np.int64)
    steps = np.ones(len(panel), np.int64)
    if len(breaks):
        before, after = row_ticks(panel, breaks - 1), row_ticks(panel, breaks)
        steps[breaks] = after - before
    places = steps.cumsum()
    return places - np.repeat(places[recent.ends - 1] + 1, np.diff(panel.offsets))


def _on_grid(recent: Recent, chosen: Rows, shape: DataShape) -> Recent:
    """Add empty rows for the gaps in the look-back, and up to the end of the horizon."""
    panel, places = recent.series, _steps_from_origin(recent)
    starts, stops = panel.offsets[chosen], panel.offsets[chosen + 1]
    first = np.maximum(places[starts], -shape.seq_len)
    lengths = shape.pred_len - first
    offsets, wanted = np.r_[0, lengths.cumsum()], ranges(first, first + lengths)
    # For each wanted step, the latest row of its series that is not after it.
    span = 2 * int(np.abs(places).max() + shape.pred_len)
    keys = interval_of(panel.offsets, np.arange(len(panel))) * span + places
    latest = interval_of(keys, np.repeat(chosen, lengths) * span + wanted)
    latest = np.minimum(latest, np.repeat(stops - 1, lengths))
    behind = wanted - places[latest]
    del keys, places, wanted  # each is as large as a big panel's values

    values = np.where(behind[:, None] == 0, panel.values[latest], np.nan)
    values[offsets[:-1]] = forward_filled(panel.values, panel.offsets[:-1])[latest[offsets[:-1]]]
    times, clock = _times_after(panel, latest, behind)
    ids, static = panel.ids, panel.static
    if len(chosen) < panel.series_count:
        ids, static = (table.iloc[chosen].reset_index(drop=True) for table in (ids, static))
    windows = Panel(values, panel.columns, times, clock, (), panel.schema, offsets, ids, static)
    return Recent(
        windows,
        offsets[1:] - shape.pred_len,
        (recent.first_rows + recent.ends - panel.offsets[:-1])[chosen] + first,
    )


def _times_after(
    panel: Panel, rows: Rows, steps: Rows
) -> tuple[pd.Index | None, pd.DatetimeIndex | None]:
    """The times that lie `steps` after those `rows`, and their wall clock."""
    if panel.times is None or (step := panel.step) is None:
        return None, None
    later, index = np.flatnonzero(steps), rows.copy()
    index[later] = len(panel) + np.arange(len(later))
    added = step.after(panel.times[rows[later]], steps[later])
    times = panel.times.append(added)[index]
    if panel.clock is None or (panel.local_times is None and added.tz is None):
        return times, None
    return times, pd.DatetimeIndex(panel.clock.append(added.tz_localize(None))[index])


def _check_gaps(recent: Recent, chosen: Rows, shape: DataShape) -> list[str]:
    panel, breaks = recent.series, np.array(recent.series.breaks, np.int64)
    series = interval_of(panel.offsets, breaks)
    inside = np.isin(series, chosen) & (breaks < recent.ends[series])
    if not inside.any():
        return []
    if panel.has_ids:
        where = f"of {listed(series_names(panel, np.unique(series[inside])))}"
    else:
        where = f"before {row_labels(panel)[breaks[inside][-1]]}"
        found = np.count_nonzero(_steps_from_origin(recent)[: recent.ends[0]] >= -shape.seq_len)
        if found < shape.seq_len // 4 and not shape.padded:
            raise UserError(
                f"Too few rows after the long gap {where}: {shape.seq_len // 4} needed, "
                f"{found} found. Check that time, or wait for more rows."
            )
    return [f"The look-back holds a long gap {where}. The last value before it stands in."]


def _stale_columns(windows: Recent, shape: DataShape) -> list[str]:
    """Warn of columns without a value in the look-back. Its first row may be a filled one."""
    panel = windows.series
    seen = np.cumsum(~np.isnan(panel.values), 0)
    long_enough = windows.ends - panel.offsets[:-1] > 1
    stale = (seen[windows.ends - 1] == seen[panel.offsets[:-1]]) & long_enough[:, None]
    if not stale.any():
        return []
    series, columns = np.nonzero(stale)
    ids = series_names(panel, series)
    names = (f"{name} {panel.columns[c]}".strip() for name, c in zip(ids, columns, strict=True))
    return [f"No recent value, so an older one stands in: {listed(names, _MOST_NAMED)}."]


def _is_continuous(panel: Panel, column: int) -> bool:
    """Whether a known column holds measurements, and not flags, codes or categories."""
    values = pd.unique(panel.values[:, column])
    values = values[~np.isnan(values)]
    codes = len(values) <= _MOST_CODES and np.isin(values, range(-1, _MOST_CODES + 1)).all()
    return not codes and panel.columns[column] not in panel.categories


def _fill_known_columns(windows: Recent, whole: Panel, shape: DataShape) -> list[str]:
    """Fill a few empty cells of the horizon, in place. Refuse any other lack."""
    panel, steps, warnings = windows.series, shape.pred_len, []
    ahead = windows.ends[:, None] + np.arange(steps)
    absent = np.isnan(panel.values[ahead, shape.variates :])  # [S, T, known columns]
    few = min(max(2, steps // 4), (steps - 1) // 2)
    # A day that no series of a panel has is a closed day, and no slip in one of them.
    closed = np.zeros_like(ahead, bool)
    if panel.clock is not None and panel.series_count > 1:
        times = panel.clock.to_numpy()[ahead]
        closed = ~np.isin(times, times[~absent.all(-1)])
    for known in np.flatnonzero(absent.any((0, 1))).tolist():
        column, counts = shape.variates + known, absent[..., known].sum(1)
        name, continuous = panel.columns[column], _is_continuous(whole, column)
        refused = (counts > few) | absent[:, -1].all(1)
        if not continuous:
            refused |= (absent[..., known] & ~closed).any(1)
        if refused.any():
            where = f" of {listed(series_names(panel, refused))}" if panel.has_ids else ""
            labels = " A label that training never saw counts as empty." * (
                name in panel.categories
            )
            raise UserError(
                f"The model needs {name}{where} for {steps} rows past the last target value, and "
                f"{steps - counts[refused][0]} are there. Add them, without targets.{labels}"
            )
        for series in np.flatnonzero(counts):
            cells = pd.Series(panel.values[slice(*panel.offsets[series : series + 2]), column])
            cells = (
                cells.interpolate(limit_direction="both")
                if continuous
                else cells.fillna(cells.mode()[0])
            )
            panel.values[ahead[series], column] = cells[-steps:]
        warnings.append(
            f"Interpolated {counts.sum():,} empty cell(s) of {name} in the horizon."
            if continuous
            else f"No series has a row at {closed.sum(1).max()} of the horizon's steps. There, "
            f"{name} takes its most common value."
        )
    return warnings

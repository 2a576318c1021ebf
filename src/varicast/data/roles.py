"""Decide which columns go in, which come out and which are known in advance."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from varicast.batch import DataShape
from varicast.config.schema import DatasetConfig, Settings
from varicast.data import calendar
from varicast.data.auto_splits import split_borders
from varicast.data.holidays import require_region
from varicast.data.outliers import without_glitches
from varicast.data.splits import borders
from varicast.data.timeline import Rows, from_first_values, observed_ends, ranges
from varicast.errors import UserError
from varicast.io.panel import Panel

_MOST_LABELS = 100


class Roles(NamedTuple):
    series: Panel
    """The variates, then the covariates. Rows from `ends` on hold only known columns."""
    ends: Rows
    shape: DataShape
    notes: list[str]


def assign_roles(series: Panel, settings: Settings) -> Roles:
    dataset = settings.dataset
    future = series.named(getattr(dataset, "future", None) or (), "dataset.future")
    chosen = series.named(dataset.columns, "dataset.columns") if dataset.columns else series.columns
    inputs = [name for name in chosen if name not in future]
    targets = inputs
    if settings.features != "M":
        targets = series.named(dataset.target, "dataset.target") if dataset.target else inputs[-1:]
        inputs = (
            targets
            if settings.features == "S"
            else [*inputs, *(n for n in targets if n not in inputs)]
        )
    if not targets or set(targets) & set(future):
        raise UserError(
            "What dataset.future names is known, and cannot be forecast. Leave a target out of it."
        )

    series = series.select([*inputs, *future])
    series, ends, notes = cleaned(series, [inputs.index(name) for name in targets], dataset)
    unseen = _without_training_values(series, ends, dataset, settings.pred_len)
    # Where everything is forecast, a column without training values is left out, not refused.
    may_drop = settings.features == "M" and not unseen.issuperset(targets)
    if lacking := unseen.intersection(future if may_drop else [*targets, *future]):
        raise UserError(
            f"Column {min(lacking)} has no value in the training rows. Leave it out, or "
            "change dataset.split."
        )
    if dropped := [name for name in inputs if name in unseen]:
        notes.append(f"Left out (no value in the training rows): {', '.join(dropped)}.")
        inputs = [name for name in inputs if name not in unseen]
    if dataset.source == "table":
        what = "all of them" if settings.features == "M" else ", ".join(targets)
        notes.append(
            f"{len(inputs)} variate(s) in, {what} out"
            + (f"; known in advance: {', '.join(future)}." if future else ".")
        )

    step = series.step
    features: tuple[str, ...] = ()
    if step and step.calendar and dataset.calendar is not None:
        unit = step.calendar if dataset.calendar == "auto" else dataset.calendar
        features = calendar.feature_names(
            unit, integers=settings.model.get("embed") in ("fixed", "learned")
        )
    static = tuple(series.static.columns) if getattr(dataset, "static", None) else ()
    if holidays := getattr(dataset, "holidays", None):
        require_region(holidays, series.clock)
    shape = DataShape(
        variates=len(inputs),
        seq_len=settings.seq_len,
        pred_len=settings.pred_len,
        calendar=features,
        period=(step.period if step else 1) if dataset.period == "auto" else dataset.period,
        targets=tuple(sorted(map(inputs.index, targets))) if settings.features == "MS" else None,
        covariates=sum(_encoded_width(series, name) for name in future) + bool(holidays),
        holidays=holidays,
        panel=series.has_ids,
        padded=settings.context is not None,
        static=tuple(len(series.categories.get(name, ())) for name in static),
    )
    series = series.select([*inputs, *future])
    used = tuple(dict.fromkeys(map(series.schema.column_of, series.columns)))
    schema = replace(series.schema, value_columns=used, static_columns=static)
    series = replace(series, schema=schema, static=series.static[list(static)])
    return Roles(series, ends, shape, notes)


def _encoded_width(series: Panel, column: str) -> int:
    """The inputs that a known-future column becomes: one, or one for each label."""
    labels = len(series.categories.get(column, ()))
    if labels > _MOST_LABELS:
        raise UserError(
            f"dataset.future: {column} has {labels:,} labels, and {_MOST_LABELS} is the most. "
            "Group the rare ones, or leave it out."
        )
    return labels or 1


def cleaned(
    series: Panel, targets: list[int], dataset: DatasetConfig
) -> tuple[Panel, Rows, list[str]]:
    """Drop leading rows without targets, and blank glitches. Returns ends and notes too."""
    series = from_first_values(series, targets)
    ends = observed_ends(series, targets)
    if dataset.split_rule == "pems" and dataset.split != "auto" and not series.has_ids:
        series = _filled_within(series, borders(int(ends[0]), dataset))
    series, notes = without_glitches(series) if dataset.source == "table" else (series, [])
    return series, ends, notes


def _without_training_values(
    series: Panel, ends: Rows, dataset: DatasetConfig, pred_len: int
) -> set[str]:
    starts = series.offsets[:-1]
    late = np.flatnonzero(np.isnan(series.values[starts]).all(axis=0))
    if not len(late):
        return set()
    stops = split_borders(series, ends, dataset, pred_len)[1] if (ends > starts).any() else ends
    if not series.has_ids and dataset.split != "auto":
        stops = np.array(borders(int(ends[0]), dataset)[:1])
    rows = ranges(starts, stops)
    return {series.columns[index] for index in late if np.isnan(series.values[rows, index]).all()}


def _filled_within(series: Panel, ends: tuple[int, ...]) -> Panel:
    """As published for PEMS: forward, then backward, inside each split."""
    if not np.isnan(series.values).any():
        return series
    values = series.values.copy()
    for start, stop in pairwise((0, *ends)):
        values[start:stop] = pd.DataFrame(values[start:stop]).ffill().bfill()
    return replace(series, values=values)

"""Decide which columns go in, which come out and which are known in advance."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from varicast.batch import DataShape
from varicast.config.schema import SeriesConfig, Settings
from varicast.data import calendar
from varicast.data.splits import borders
from varicast.errors import UserError
from varicast.io.panel import Panel
from varicast.io.steps import Step


class Roles(NamedTuple):
    series: Panel
    """The variates, then the covariates. Rows from `end` on hold only what is known in advance."""
    end: int
    shape: DataShape
    notes: list[str]


def assign_roles(series: Panel, settings: Settings) -> Roles:
    dataset, notes = settings.dataset, []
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

    end = series.observed_until([series.columns.index(name) for name in targets])
    ends = borders(end, dataset)
    series = filled_within_splits(series, end, dataset)
    unseen = _without_values(series.rows(0, ends[0]))
    # Only where everything is forecast can a target be done without.
    spare = settings.features == "M" and not unseen.issuperset(targets)
    if lacking := unseen.intersection(future if spare else [*targets, *future]):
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

    step = Step(series.schema.freq) if series.schema.freq else None
    features: tuple[str, ...] = ()
    if step and step.calendar and dataset.calendar is not None:
        unit = step.calendar if dataset.calendar == "auto" else dataset.calendar
        features = calendar.feature_names(
            unit, integers=settings.model.get("embed") in ("fixed", "learned")
        )
    shape = DataShape(
        variates=len(inputs),
        seq_len=settings.seq_len,
        pred_len=settings.pred_len,
        calendar=features,
        period=(step.period if step else 1) if dataset.period == "auto" else dataset.period,
        targets=tuple(sorted(map(inputs.index, targets))) if settings.features == "MS" else None,
        covariates=len(future),
    )
    series = series.select([*inputs, *future])
    used = tuple(dict.fromkeys(map(series.schema.column_of, series.columns)))
    return Roles(
        replace(series, schema=replace(series.schema, value_columns=used)), end, shape, notes
    )


def _without_values(series: Panel) -> set[str]:
    late = np.flatnonzero(np.isnan(series.values[:1]).any(axis=0))
    return {series.columns[index] for index in late if np.isnan(series.values[:, index]).all()}


def filled_within_splits(series: Panel, end: int, dataset: SeriesConfig) -> Panel:
    """As published for PEMS: forward, then backward, inside each split."""
    if dataset.split_rule != "pems" or not np.isnan(series.values).any():
        return series
    values = series.values.copy()
    for start, stop in pairwise((0, *borders(end, dataset))):
        values[start:stop] = pd.DataFrame(values[start:stop]).ffill().bfill()
    return replace(series, values=values)

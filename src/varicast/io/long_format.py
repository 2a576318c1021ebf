"""Tables that hold several series, one below the other."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from varicast.config.schema import TableOptions
from varicast.errors import UserError, listed
from varicast.io.schema import TableSchema, find_names
from varicast.io.times import Times

# The share of repeated timestamps that is still a slip of the logger.
_FEW_REPEATS = 0.05
_ID_NAME = re.compile(r"(\w+[ _])?id|series|sensor|station|site|device|meter|symbol|ticker", re.I)


def id_labels(ids: pd.Series) -> pd.Series:
    """Ids as text. An empty row turns a column of whole numbers into fractions."""
    return ids.astype(str).fillna("").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def find_id_column(
    frame: pd.DataFrame,
    times: Times | None,
    time_names: Sequence[str],
    options: TableOptions,
    known: TableSchema | None,
) -> str | None:
    if named := (known.id_columns if known else options.id_column):
        if times is None:
            raise UserError(
                "dataset.id_column needs a time column, to set the series side by side."
            )
        columns = frame.columns.tolist()
        return columns[find_names(named, columns, "dataset.id_column")[0]]
    if known and (times is None or times.instants.is_unique):
        return None
    texts = [
        str(n)
        for n, kind in frame.dtypes.items()
        if kind.kind not in "Mbiuf" and n not in time_names
    ]
    if options.ids:
        for name in texts:
            if times is not None and id_labels(frame[name]).isin(options.ids).any():
                return name
        raise UserError(
            f"No column of text holds dataset.ids={list(options.ids)}. Set dataset.id_column."
        )
    if times is None:
        return None
    repeated = (
        np.zeros(len(frame), bool) if times.instants.is_unique else times.instants.duplicated()
    )
    if repeated.sum() <= max(2, _FEW_REPEATS * len(frame)):
        # Series that are read at different moments take turns, and repeat no time.
        for name in filter(_ID_NAME.fullmatch, texts if known is None else ()):
            turns = id_labels(frame[name]).to_numpy()[times.stamps.argsort()]
            if (turns[1:] != turns[:-1]).mean() > 0.5 and len(set(turns)) * 10 <= len(turns):
                return name
        return None
    if known:
        raise UserError(
            "Times repeat in this table, and the model was trained on one row per time."
        )
    for name in texts:
        pairs = pd.DataFrame({"id": frame[name].to_numpy(), "time": times.instants})
        if pairs["id"].nunique() * 10 <= len(frame) and pairs.duplicated().mean() <= _FEW_REPEATS:
            return name
    raise UserError(
        f"{repeated.sum():,} rows repeat an earlier time, such as {times.local[repeated][0]}. "
        "If the table holds several series, set dataset.id_column; if the time of day has a "
        "column of its own, list both in dataset.time_column."
    )


def require_overlap(times: Times, labels: np.ndarray) -> None:
    spans = pd.Series(times.local).groupby(labels).agg(["min", "max"])
    if spans["min"].max() > spans["max"].min():
        shown = listed(
            f"{name} {span['min']:%Y-%m-%d} to {span['max']:%Y-%m-%d}"
            for name, span in spans.iterrows()
        )
        raise UserError(
            f"The series share no period ({shown}). Choose some that do, with dataset.ids=[a,b]."
        )

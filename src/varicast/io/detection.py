"""Decide how a table is to be read: its time, its ids, its columns and its step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.config.schema import TableOptions
from varicast.errors import UserError, listed
from varicast.io.ids import Ids, find_id_columns
from varicast.io.melting import melt
from varicast.io.names import is_counter_name, is_id_name, time_role
from varicast.io.numbers import to_numbers
from varicast.io.raw_table import RawTable
from varicast.io.records import (
    Columns,
    Records,
    blank_rows,
    category_codes,
    category_labels,
    missing_numbers,
    missing_words,
    target_columns,
    with_ids,
    with_times,
)
from varicast.io.schema import TableSchema, find_names
from varicast.io.sentinels import blank_sentinels
from varicast.io.step_detection import choose_step
from varicast.io.time_columns import find_time_columns
from varicast.io.times import Times


def detect_schema(table: RawTable, options: TableOptions) -> tuple[TableSchema, Records, Columns]:
    """The schema, with the rows and the value and static columns that were read to find it."""
    undated = options.time_column == ("none",)
    melted = None if undated else melt(table, options.time_column, missing_words(options))
    table = melted.table if melted else table
    # A run's config also says which columns are data.
    words = (getattr(options, key, None) or () for key in ("target", "columns", "future", "static"))
    wanted = {word.casefold() for names in words for word in names}
    requested = [name for name in table.names if name.casefold() in wanted]

    time_columns = melted.time_columns if melted else ()
    if not (melted or undated):
        named = _named(options.time_column, table, "time_column")
        time_columns = named or find_time_columns(table.frame, requested)
    given = options.model_dump(include=set(TableOptions.model_fields), exclude_none=True)
    schema = TableSchema(time_columns, across=bool(melted), layout=options.layout, options=given)
    records, schema = with_times(table, schema, options)

    taken = [*time_columns, *requested]
    if melted:
        taken.append(table.names[-1])
    id_columns = _named(options.id_column, table, "id_column") or _id_columns(
        records, taken, options
    )
    records = with_ids(records, id_columns, options.ids)
    static = _named(options.static, table, "static")
    schema = replace(schema, id_columns=id_columns, static_columns=static)
    if static and (schema.pivoted or not id_columns):
        raise UserError(
            "dataset.static names attributes of a panel's series. It needs ids "
            "(dataset.id_column) and dataset.layout=panel."
        )
    if schema.pivoted and not time_columns:
        raise UserError("dataset.layout=wide needs a time column, to set the series side by side.")

    candidates = [name for name in table.names if name not in (*time_columns, *id_columns, *static)]
    if melted and candidates[:-1]:
        records.notes.append(
            f"Left out (attributes, unless dataset.static names them): {listed(candidates[:-1])}."
        )
    candidates = candidates[-1:] if melted else candidates
    future = {word.casefold() for word in options.future or ()}
    categorical = [*static, *(name for name in candidates if name.casefold() in future)]
    columns, categories = _columns(
        records, [*candidates, *static], categorical, requested, schema, options
    )
    values = tuple(name for name in columns if name not in static)
    if not values:
        others = f"Besides time and ids, it has {listed(candidates) or 'nothing'}."
        raise UserError(f"The table has no column of numbers. {others}")
    numeric = [name for name in values if name not in categories]
    sentinels = blank_sentinels(columns, numeric, missing_numbers(options), None, records.notes)
    schema = replace(
        schema,
        value_columns=values,
        categories=categories,
        sentinels=sentinels,
        zero_filled=target_columns(values, options) if options.gaps == "zero" else (),
        bare_ids=len(values) == 1,
    )
    return choose_step(records, blank_rows(columns, values), schema, options.freq), records, columns


def _named(wanted: Sequence[str] | None, table: RawTable, key: str) -> tuple[str, ...]:
    names = table.names
    return tuple(names[index] for index in find_names(wanted or (), names, f"dataset.{key}"))


def _id_columns(records: Records, taken: list[str], options: TableOptions) -> tuple[str, ...]:
    table = records.table
    panel = options.layout == "panel"
    found = find_id_columns(table, records.times, taken, panel=panel)
    if not found and (static := _named(options.static, table, "static")):  # an id may be one too
        found = find_id_columns(table, records.times, set(taken) - set(static), panel=panel)
    if not options.ids or (len(found) > 1 and any("/" in name for name in options.ids)):
        return found
    texts = [name for name in table.names if table.frame[name].dtype.kind == "O"]
    wanted = {name.casefold() for name in options.ids}
    for name in [*found, *(name for name in texts if name not in taken)]:
        if wanted & {label.casefold() for label in table.labels(name).names}:
            return found if name in found else (name,)
    raise UserError(f"No column holds dataset.ids={list(options.ids)}. Set dataset.id_column.")


def _columns(
    records: Records,
    names: list[str],
    categorical: list[str],
    requested: list[str],
    schema: TableSchema,
    options: TableOptions,
) -> tuple[Columns, dict[str, tuple[str, ...]]]:
    """The columns of numbers, and the labels of those among `categorical` that hold text.

    Counters, ids and parts of the time are left out, unless they are `requested`.
    """
    table = records.table
    columns: Columns = {}
    categories = {}
    left_out: dict[str, list[str]] = defaultdict(list)
    for name in names:
        try:
            values = to_numbers(table.frame[name], table.mark, missing_words(options))
        except UserError:
            # A few labels such as 0, a and b are text, unless the column is to be forecast.
            most = 0 if name in requested else min(5, len(table.frame) // 20)
            most = 20 if name in categorical else most
            if table.frame[name].nunique() > most:
                raise
            values = None
        if name in categorical and (values is None or name in schema.id_columns):
            categories[name] = category_labels(table, name)
            columns[name] = category_codes(table, name, categories[name])
        elif values is None:
            left_out["text"].append(name)
        elif name in categorical:
            columns[name] = values
        elif np.isnan(values[0]) and np.isnan(values).all():
            if not name.startswith("Unnamed: "):
                left_out["empty"].append(name)
        elif name not in requested and _counts_rows(name, values, table, schema):
            left_out["row counter"].append(name)
        elif name not in requested and is_id_name(name) and _is_fixed(values, records.ids):
            left_out["id"].append(name)
        elif name not in requested and _restates_time(name, values, records.times):
            left_out["time"].append(name)
        else:
            columns[name] = values
    records.notes.extend(
        f"Left out ({reason}): {listed(names)}." for reason, names in left_out.items()
    )
    return columns, categories


def _restates_time(name: str, values: NDArray[np.float64], times: Times | None) -> bool:
    """Whether the column is the year, month, day or hour of each row's own time."""
    part = time_role(name)
    if not (times and times.dated and part in ("year", "quarter", "month", "day", "hour")):
        return False
    return bool((getattr(pd.DatetimeIndex(times.local), part)[times.codes] == values).all())


def _is_fixed(values: NDArray[np.float64], ids: Ids | None) -> bool:
    """Whether each series has one value throughout."""
    one = np.empty(len(ids.frame) if ids else 1)
    codes = ids.codes if ids else np.zeros(len(values), np.int8)
    one[codes] = values
    return bool((one[codes] == values).all())


def _counts_rows(
    name: str, values: NDArray[np.float64], table: RawTable, schema: TableSchema
) -> bool:
    """Whether the column numbers the rows, in any order and even if some were deleted.

    It must be named like a counter, unless it is the first column and starts at 1.
    """
    leads = name == table.names[0] and bool(schema.time_columns) and len(table.names) > 2
    if not (is_counter_name(name) or (leads and np.nanmin(values) == 1)):
        return False
    numbers = np.sort(values[~np.isnan(values)])
    return len(numbers) > 1 and numbers[0] % 1 == 0 and (np.diff(numbers) == 1).mean() > 0.9

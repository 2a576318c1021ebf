"""Read a user's table: `detect` finds its schema, `read` applies one, and `load` does both."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from varicast.config.schema import TableOptions
from varicast.config.tables import table_options
from varicast.errors import UserError, listed
from varicast.io.arrange import arrange
from varicast.io.detection import detect_schema
from varicast.io.files import open_table
from varicast.io.melting import melt
from varicast.io.panel import Panel
from varicast.io.raw_table import RawTable, from_frame
from varicast.io.records import (
    blank_rows,
    missing_numbers,
    missing_words,
    read_columns,
    with_ids,
    with_times,
)
from varicast.io.schema import TableSchema, find_names
from varicast.io.sentinels import blank_sentinels
from varicast.io.step_detection import choose_step
from varicast.io.time_columns import find_time_columns

Source = pd.DataFrame | str | PathLike[str]
_FIXED_BY_TRAINING = {"freq", "gaps", "layout", "static", "future", "holidays", "non_negative"}


def detect(source: Source, options: TableOptions | None = None) -> TableSchema:
    """Find how a table is to be read. `options` override what would be detected."""
    options = options or table_options({})
    return detect_schema(_open(source, options), options)[0]


def load(source: Source, options: TableOptions | None = None) -> tuple[Panel, list[str]]:
    """Detect and read, parsing the table once. Returns notes for the user too."""
    options = options or table_options({})
    schema, records, columns = detect_schema(_open(source, options), options)
    panel, notes = arrange(records, columns, schema, options, training=True), records.notes
    del records, columns
    pa.default_memory_pool().release_unused()  # or the table's memory stays with Arrow
    return panel, notes


def read(source: Source, schema: TableSchema, **overrides: Any) -> tuple[Panel, list[str]]:
    """Read a table into the columns, step and codes of `schema`, with notes for the user.

    The table may be saved in another way than the one that the schema was detected in.
    `overrides` are `dataset.*` keys.
    """
    options = table_options({**schema.options, **overrides})
    schema = _overridden(schema, options, overrides)
    table = _open(source, options, format1=schema.format1)
    melted = melt(table, options.time_column, missing_words(options)) if schema.across else None
    table = melted.table if melted else table
    time_columns = melted.time_columns if melted else _time_columns(table, schema, options)
    records, schema = with_times(table, replace(schema, time_columns=time_columns), options)

    names = table.names
    ids = options.id_column if overrides.get("id_column") else schema.id_columns
    id_columns = [names[i] for i in find_names(ids or (), names, "dataset.id_column")]
    if len(id_columns) != len(schema.id_columns):
        trained = listed(schema.id_columns) or "none"
        raise UserError(f"dataset.id_column needs as many columns as in training: {trained}.")
    records = with_ids(records, id_columns, options.ids, lenient=not schema.pivoted)
    if records.ids:
        records.ids.frame.columns = pd.Index(schema.id_columns)
    wanted = [*schema.value_columns, *schema.static_columns]
    columns = read_columns(records.table, wanted, schema, options)
    numeric = [name for name in schema.value_columns if name not in schema.categories]
    blank_sentinels(columns, numeric, missing_numbers(options), schema.sentinels, records.notes)
    schema = choose_step(records, blank_rows(columns, schema.value_columns), schema, schema.freq)
    return arrange(records, columns, schema, options, training=False), records.notes


def _overridden(schema: TableSchema, options: TableOptions, keys: Collection[str]) -> TableSchema:
    """Refuse the `keys` that would change the task. The model's own step allows averaging."""
    if schema.format1:  # it did not record all of these
        return schema
    for key in _FIXED_BY_TRAINING.intersection(keys):
        trained = getattr(table_options(schema.options), key), getattr(schema, key, None)
        if getattr(options, key) not in trained:
            raise UserError(f"dataset.{key} is fixed by training. Drop it, or train with it.")
    return replace(schema, resampled=True) if "freq" in keys and options.freq else schema


def _open(source: Source, options: TableOptions, *, format1: bool = False) -> RawTable:
    if isinstance(source, str | PathLike):
        table = open_table(Path(source).expanduser(), options, join_header=not format1)
    else:
        table = from_frame(source if isinstance(source, pd.DataFrame) else pd.DataFrame(source))
    if table.frame.empty:
        raise UserError("The table has no rows.")
    return (replace(table, as_written=None) if format1 else table).without_total()


def _time_columns(table: RawTable, schema: TableSchema, options: TableOptions) -> tuple[str, ...]:
    """The schema's time columns, or whichever hold the time in this table."""
    if schema.freq is None:
        return ()
    by_folded = {name.casefold(): name for name in table.names}
    for names in (options.time_column, schema.time_columns):
        if names and all(name.casefold() in by_folded for name in names):
            return tuple(table.names[i] for i in find_names(names, table.names, ""))
    if found := find_time_columns(table.frame, (*schema.value_columns, *schema.id_columns)):
        return found
    raise UserError(
        f"The model was trained with the time in {' + '.join(schema.time_columns)}, and this "
        "table has no time column."
    )

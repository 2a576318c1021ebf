"""Read a user's table: `detect` finds its schema, `read` applies one, and `load` does both."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from varicast.config.schema import TableOptions
from varicast.config.tables import table_options
from varicast.io.files import open_sheet
from varicast.io.panel import Panel
from varicast.io.schema import TableSchema
from varicast.io.sheet import Sheet, from_frame
from varicast.io.understand import understand

Source = pd.DataFrame | str | PathLike[str]


def detect(source: Source, options: TableOptions | None = None) -> TableSchema:
    """Find how a table is to be read. `options` settle what they name."""
    return load(source, options)[0].schema


def read(source: Source, schema: TableSchema, **overrides: Any) -> tuple[Panel, list[str]]:
    """Read a table as `schema` says, with notes for the user. `overrides` are `dataset.*` keys."""
    options = table_options(None, {**schema.options, **overrides})
    return understand(_open(source, options), options, schema)


def load(source: Source, options: TableOptions | None = None) -> tuple[Panel, list[str]]:
    """Detect and read, opening the file once."""
    options = options or table_options(None, {})
    panel, notes = understand(_open(source, options), options)
    given = options.model_dump(include=set(TableOptions.model_fields), exclude_none=True)
    return replace(panel, schema=replace(panel.schema, options=given)), notes


def _open(source: Source, options: TableOptions) -> Sheet:
    if isinstance(source, str | PathLike):
        return open_sheet(Path(source).expanduser(), options)
    return from_frame(source if isinstance(source, pd.DataFrame) else pd.DataFrame(source))

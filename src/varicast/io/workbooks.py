"""Read the sheet of a workbook that holds the data."""

from pathlib import Path

import pandas as pd

from varicast.config.schema import TableOptions
from varicast.errors import UserError, listed, suggest
from varicast.io.header import SAMPLE_ROWS, find_header
from varicast.io.melting import find_periods
from varicast.io.numbers import DECIMAL_MARKS, detect_decimal_mark
from varicast.io.raw_table import RawTable, cell_text, distinct_names
from varicast.io.time_columns import find_time_columns


def read_workbook(path: Path, options: TableOptions, join_header: bool) -> RawTable:
    with pd.ExcelFile(path, engine="calamine") as book:
        names = [str(name) for name in book.sheet_names]
        if options.sheet is not None:
            # A sheet may be called 2024, which the command line reads as a number.
            by_number = isinstance(options.sheet, int) and options.sheet < len(names)
            name = names[int(options.sheet)] if by_number else str(options.sheet)
            if name not in names:
                raise UserError(f"dataset.sheet: there is no sheet {name}. {suggest(name, names)}")
            names = [name]
        tables = {}
        for name in names:
            cells = pd.read_excel(
                book, name, header=None, dtype=object, keep_default_na=False, na_values=""
            )
            try:
                tables[name] = _as_table(cells, options, join_header)
            except UserError:  # another sheet may hold the data
                if len(names) == 1:
                    raise
    if not tables:
        raise UserError(f"No sheet of {path} holds rows of numbers: {listed(names)}.")
    if len(names) == 1:
        return tables[names[0]]
    # Covers and notes are small, and lists of codes have no time.
    sizes = {name: table.frame.size for name, table in tables.items()}
    large = [name for name, size in sizes.items() if 20 * size >= max(sizes.values())]
    timed = (
        n for n in large if find_periods(tables[n].names) or find_time_columns(tables[n].frame)
    )
    name = next(timed, None) or max(sizes, key=sizes.__getitem__)
    others = listed(other for other in names if other != name)
    tables[name].notes.append(f"Read the sheet {name}; dataset.sheet chooses another: {others}.")
    return tables[name]


def _as_table(cells: pd.DataFrame, options: TableOptions, join_header: bool) -> RawTable:
    opening = cells[:SAMPLE_ROWS].fillna("").to_numpy().tolist()
    header = find_header([list(map(cell_text, row)) for row in opening], options, join_header)
    frame = cells[header.start :].reset_index(drop=True).infer_objects()
    frame.columns = pd.Index(distinct_names(header.names))
    texts = (cell for row in opening[header.start :] for cell in row[:50] if isinstance(cell, str))
    return RawTable(
        frame, DECIMAL_MARKS.get(options.decimal) or detect_decimal_mark(texts) or ".", header.notes
    )

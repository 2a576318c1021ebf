"""Numbers as people write them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.errors import UserError

Mark = Literal[".", ","]

MISSING = frozenset(
    """na n/a n.a. nan -nan null none nil missing nd n.d. <na> nat - -- --- . .. ... ? \u2013 \u2014
    #n/a #na #div/0! #value! #ref! #num! #name? #null! inf -inf +inf infinity -infinity""".split()  # noqa: SIM905
) | {""}

_FORMS = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+|(?=[{mark}]\d))([{mark}]\d*)?(e[-+]?\d+)?"
    )
    for mark, group in ((".", ", '"), (",", ". '"))
}


def _tidied(cell: str) -> str:
    """Without currency and percent signs, and with any minus in front."""
    text = (
        unicodedata.normalize("NFKC", cell).casefold().replace("\u2212", "-").replace("\u2019", "'")
    )
    text = re.sub(r"\s*[$€£¥%]\s*", "", text).strip()
    text = {"true": "1", "false": "0"}.get(text, text)
    return re.sub(r"^\((.+)\)$|^(.+)-$", lambda found: f"-{found[1] or found[2]}", text)


def evident_mark(cells: Iterable[str]) -> Mark | None:
    """The decimal mark that most of the telling cells have. `1,234` tells nothing."""
    votes = 0
    for cell in map(_tidied, cells):
        votes += bool(_FORMS["."].fullmatch(cell)) - bool(_FORMS[","].fullmatch(cell))
    return None if not votes else "." if votes > 0 else ","


def to_numbers(
    column: pd.Series, mark: Mark | None, missing: Collection[str]
) -> NDArray[np.float64] | None:
    """Read a column; None if it holds text. `mark` counts where the column itself does not tell."""
    if column.dtype == np.float64:
        return column.to_numpy()
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind in "mM":
        return None
    codes, distinct = pd.factorize(column.astype(str))
    cells = [str(cell).strip() for cell in distinct]
    absent = [cell.casefold() in MISSING or cell in missing for cell in cells]
    written = [cell for cell, gone in zip(cells, absent, strict=True) if not gone]
    own = evident_mark(written[:: 1 + len(written) // 2000])
    form = _FORMS[own or mark or "."]

    numbers = np.full(len(cells) + 1, np.nan)  # the last is for the code of an empty cell
    for index, cell in enumerate(cells):
        if not absent[index] and form.fullmatch(text := _tidied(cell)):
            if not (own or mark) and re.search("[.,]", text):
                raise UserError(
                    f"In column {column.name}, the mark in '{cell}' may be for decimals or "
                    "thousands. Set dataset.decimal=comma or dataset.decimal=point."
                )
            ignored = "[. ']" if (own or mark) == "," else "[, ']"
            numbers[index] = float(re.sub(ignored, "", text).replace(",", "."))
    values = numbers[codes]
    unread = np.isnan(values) & ~np.array([*absent, True])[codes]
    if unread.sum() > np.isfinite(values).sum():
        return None
    if unread.any():
        row = unread.argmax()
        raise UserError(
            f"Data row {column.index[row] + 1} of column {column.name} is '{column.iloc[row]}', "
            "not a number. Correct it, or name it in dataset.missing."
        )
    return values

"""Parse numbers with thousands marks, decimal commas, currencies, units and suffixes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.errors import UserError, listed

DecimalMark = Literal[".", ","]
DECIMAL_MARKS: dict[str | None, DecimalMark] = {"point": ".", "comma": ","}

MISSING = frozenset(
    """na n/a n.a. nan -nan null none nil missing nd n.d. <na> nat - -- --- . .. ... ? \u2013 \u2014
    : * ** *** ****
    #n/a #na #div/0! #value! #ref! #num! #name? #null! inf -inf +inf infinity -infinity""".split()  # noqa: SIM905
) | {""}

_FORMS = {
    mark: re.compile(rf"[-+]?([1-9]\d{{0,2}}{groups}|\d+|(?=[{mark}]\d))([{mark}]\d*)?(e[-+]?\d+)?")
    # India groups by twos above the thousands: 12,34,567.
    for mark, groups in ((".", r"(,\d\d)*([, ']\d{3})+"), (",", r"([. ']\d{3})+"))
}
# A spreadsheet's accounting format shows 0 as `$ -`. A dash alone is missing, and never gets here.
_WORDS = {"true": "1", "false": "0", "-": "0"}
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12, "mn": 1e6, "bn": 1e9}
_MULTIPLIERS |= {"Tsd": 1e3, "Mio": 1e6, "Mrd": 1e9}
_SIGN = re.compile(r"(?:US|[RAC])?\$|[€£¥₹₩₽%]|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY)\b")
_SPACED_SIGN = re.compile(rf"\s*(?:{_SIGN.pattern})\s*")
_CODES = {"US$": "USD", "A$": "AUD", "C$": "CAD", "€": "EUR", "£": "GBP", "₹": "INR"}
_SHARED_SIGNS = {"$": {"USD", "AUD", "CAD", "R$"}, "¥": {"JPY", "CNY"}}
_UNIT = re.compile(r"(.*\d)( ?(?:[^\W\d_]|°)[^\s\d]{0,7}[23]?)")


def _split_suffix(cell: str) -> tuple[str, str]:
    """The digits, with any minus in front and no currency or percent sign; and their suffix."""
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    text, suffix = _SPACED_SIGN.sub("", text).strip(), ""
    if not re.search(r"\d[eE][-+]?\d+$", text) and (found := _UNIT.fullmatch(text)):
        text, suffix = found[1], found[2].rstrip(".")
    text = _WORDS.get(text.casefold(), text.casefold())
    return re.sub(r"^\((.+)\)$|^(.+)-$", lambda found: f"-{found[1] or found[2]}", text), suffix


def detect_decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The decimal mark of most of the unambiguous cells. `1,234` is ambiguous."""
    votes = 0
    for cell, _ in map(_split_suffix, cells):
        votes += bool(_FORMS["."].fullmatch(cell)) - bool(_FORMS[","].fullmatch(cell))
    return None if not votes else "." if votes > 0 else ","


def to_numbers(
    column: pd.Series, mark: DecimalMark | None, missing: Collection[str], *, one_unit: bool = True
) -> NDArray[np.float64] | None:
    """Read a column; None if it holds text. `mark` is used unless the column shows its own.

    With `one_unit`, a mix of currencies, or of percentages and other numbers, is refused.
    """
    if column.dtype == np.float64:
        return column.to_numpy()
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind in "mM":
        return None
    codes, distinct = pd.factorize(column)
    numbers = np.full(len(distinct) + 1, np.nan)  # the last is for the code of an empty cell
    written: dict[int, str] = {}
    for index, cell in enumerate(distinct.tolist()):
        if isinstance(cell, int | float):  # among a workbook's text
            numbers[index] = cell
        elif (text := str(cell).strip()).casefold() not in MISSING and text not in missing:
            written[index] = text
    numbers[list(written)] = _parse(list(written.values()), mark, str(column.name))
    failed = np.zeros(len(numbers), bool)
    failed[list(written)] = np.isnan(numbers[list(written)])
    unread = failed[codes]
    if unread.sum() > np.isfinite(numbers)[codes].sum():
        return None
    if unread.any():
        row = int(unread.argmax())
        raise UserError(
            f"Data row {column.index[row] + 1} of column {column.name} is '{column.iloc[row]}', "
            "not a number. Correct it, or name it in dataset.missing."
        )
    if one_unit and written:
        # 0 is the same in every unit.
        _require_one_unit(distinct[np.abs(numbers[:-1]) > 0].tolist(), str(column.name))
    return numbers[codes]


def _require_one_unit(cells: list[object], name: str) -> None:
    """A bare number may stand among amounts, but 0.06 among percentages is either 6% or 0.06%."""
    examples: dict[str, object] = {}
    for cell in cells:
        found = _SIGN.search(unicodedata.normalize("NFKC", str(cell)))
        sign = found[0] if found else ""
        examples.setdefault(_CODES.get(sign, sign), cell)
    if "%" not in examples:
        examples.pop("", None)
    for sign, codes in _SHARED_SIGNS.items():
        if codes & examples.keys():
            examples.pop(sign, None)
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise UserError(
            f"Column {name} mixes units, as in '{first}' and '{second}'. Convert to one, or remove "
            "the signs if each series has its own."
        )


def _parse(cells: list[str], mark: DecimalMark | None, name: str) -> list[float]:
    """NaN for a cell that is no number. `<1` is read as half of its limit, and `>9` as 9."""
    mark = detect_decimal_mark(cells[:: 1 + len(cells) // 2000]) or mark
    form, ignored = _FORMS[mark or "."], "[. ']" if mark == "," else "[, ']"
    numbers, suffixes = [], []
    for cell in cells:
        text, suffix = _split_suffix(cell.lstrip("<>≤≥= "))
        valid = form.fullmatch(text)
        if valid and not mark and re.search("[.,]", text):
            raise UserError(
                f"In column {name}, the mark in '{cell}' may be for decimals or "
                "thousands. Set dataset.decimal=comma or dataset.decimal=point."
            )
        number = float(re.sub(ignored, "", text).replace(",", ".")) if valid else np.nan
        numbers.append(number / 2 if cell.startswith("<") and number > 0 else number)
        suffixes.append(suffix if valid else "")
    factors = _factors(Counter(suffixes), name)
    # Rounded, so that 1.09M is 1090000 exactly.
    return [
        float(f"{number * factors[suffix]:.15g}") if suffix else number
        for number, suffix in zip(numbers, suffixes, strict=True)
    ]


def _factors(suffixes: Counter[str], name: str) -> dict[str, float]:
    """What each suffix multiplies by: 1 for the column's unit, and NaN for a stray word."""
    words = {suffix.strip() for suffix in suffixes} - {""}
    # Alone and after a space, K is kelvin.
    if words <= _MULTIPLIERS.keys() and (len(words) > 1 or not suffixes.keys() & {" K", " T"}):
        return {suffix: _MULTIPLIERS.get(suffix.strip(), 1) for suffix in suffixes}
    unprefixed = {re.sub("^[kKMGmμc](?=.)", "", word) for word in words}
    if len(words) > 1 and len(unprefixed) == 1:
        raise UserError(f"Column {name} mixes the units {listed(sorted(words))}. Convert to one.")
    is_unit = len(words) == 1 and 2 * suffixes[""] < suffixes.total()
    return dict.fromkeys(suffixes, 1 if is_unit else np.nan)

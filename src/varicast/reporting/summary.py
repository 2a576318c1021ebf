"""Results as a notebook shows them."""

from collections.abc import Sequence
from html import escape
from typing import Any

from varicast.reporting.terminal import SCORE_TITLES, outcome, score_rows, scored_of


class Summary(dict[str, Any]):
    """A run's record, or the scores of `evaluate`. A dict, which a notebook shows in brief."""

    def _repr_html_(self) -> str:
        if not self:
            return _paragraphs(["A dry run."])
        lines = [f"{self['model']}: {self['folder']}"]
        if "error" in self:
            return _paragraphs([*lines, outcome(self)])
        verdict = [self["drift"]["message"]] if "drift" in self else []
        table = _table(SCORE_TITLES, score_rows(scored_of(self)))
        return _paragraphs(lines) + table + _paragraphs([*verdict, *self["notes"]])


class Summaries(list[Summary]):
    """The records of a sweep."""

    def _repr_html_(self) -> str:
        rows = [[record["folder"], outcome(record)] for record in self]
        return _table(["run", "outcome"], rows)


def _paragraphs(lines: Sequence[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    import pandas as pd

    return pd.DataFrame(list(rows), columns=list(header)).to_html(index=False, border=0)

"""A table of text, which each output format only has to lay out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Self


@dataclass(frozen=True)
class Cell:
    text: str = ""
    deviation: str = ""
    rank: int = 0
    """1 for the best of its rivals and 2 for the second; otherwise 0."""
    value: float | None = None
    """What the cell sorts by, if that is not its text."""
    detail: str = ""
    """A remark in small print, such as an interval."""
    bounds: tuple[float, float] | None = None
    """That interval, for the page to draw."""

    @property
    def suffix(self) -> str:
        return f"± {self.deviation}" if self.deviation else self.detail

    def __str__(self) -> str:
        return f"{self.text} {self.suffix}" if self.suffix else self.text


@dataclass
class Table:
    title: str
    header: list[tuple[str, str]]
    """Each column's group, which may be empty, and its own title."""
    labels: int
    """How many columns, from the left, hold text and not numbers."""
    sections: list[list[list[Cell]]]
    """Rows, in groups that a rule sets apart."""
    notes: list[str] = field(default_factory=list)
    footer: list[Cell] = field(default_factory=list)
    """A last row that sums up the others."""

    @classmethod
    def of_rows(
        cls,
        title: str,
        header: Sequence[str],
        labels: int,
        rows: Sequence[Sequence[str | Cell]],
        notes: Sequence[str] = (),
    ) -> Self:
        cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        return cls(
            title, [("", name) for name in header], labels, [cells] if cells else [], list(notes)
        )

    @property
    def blocks(self) -> list[list[list[Cell]]]:
        """The sections, then the footer."""
        return [*self.sections, [self.footer]] if self.footer else self.sections

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The upper line of the header, as titles with their widths; empty if there is none."""
        spans = [(name, len(list(own))) for name, own in groupby(name for name, _ in self.header)]
        return spans if any(name for name, _ in spans) else []

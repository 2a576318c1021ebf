"""How a table is read, as plain data that a checkpoint can hold."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from varicast.errors import UserError, suggest

_FORMAT1_OPTIONS = (
    *("time_column", "day_first", "timezone", "max_gap", "ids"),
    *("missing", "header", "decimal", "encoding", "sheet"),
)


@dataclass(frozen=True)
class TableSchema:
    """What `detect` found in a table. `read` applies it to that table and to later ones."""

    time_columns: tuple[str, ...] = ()
    time_format: str | None = None
    """What a time column of numbers holds, such as `%Y%m`, `unix` or `number`."""
    day_first: bool | None = None
    freq: str | None = None
    """The name of the `Step`; None for rows without times."""
    resampled: bool = False
    """Whether rows were averaged into the step."""
    across: bool = False
    """Whether periods run across the columns."""
    id_columns: tuple[str, ...] = ()
    layout: Literal["panel", "wide"] = "panel"
    """Whether ids give series of their own, or variates side by side."""
    bare_ids: bool = False
    """Whether the ids alone name a wide table's variates, as they do with one value column."""
    value_columns: tuple[str, ...] = ()
    static_columns: tuple[str, ...] = ()
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The labels of each value or static column of text. A label's code is its index."""
    sentinels: tuple[tuple[str, float], ...] = ()
    """Each column with a number that was read as missing in it."""
    zero_filled: tuple[str, ...] = ()
    """The columns in which a gap means 0."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The `dataset.*` keys that were given to the reader."""
    format1: bool = False
    """Name variates as format 1 did: id `007` is `7`, and a header has one row."""

    @property
    def pivoted(self) -> bool:
        """Whether each id's columns become variates of one wide table."""
        return self.layout == "wide" and bool(self.id_columns)

    def variate(self, series_id: str, column: str) -> str:
        """The name of one id's column in the wide layout."""
        return series_id if self.bare_ids else f"{series_id}/{column}"

    def column_of(self, variate: str) -> str:
        """The table's column that a variate comes from."""
        if not self.pivoted:
            return variate
        own = [name for name in self.value_columns if self.bare_ids or variate.endswith(f"/{name}")]
        return max(own, key=len)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`, also after a trip through JSON."""
        return cls(**{key: _with_tuples(value) for key, value in stored.items()})

    @classmethod
    def from_format1(cls, layout: Mapping[str, Any], dataset: Mapping[str, Any]) -> Self:
        """Convert a format-1 checkpoint's `layout` and `settings["dataset"]`."""
        fields = dict(layout)
        id_column = fields.pop("id_column")
        fields |= {"id_columns": [id_column] if id_column else [], "layout": "wide"}
        if dataset["source"] == "table":
            fields["options"] = {key: dataset[key] for key in _FORMAT1_OPTIONS}
        return cls.from_dict(fields | {"format1": True})


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value


def find_names(
    wanted: Sequence[str], names: Sequence[str], key: str, kind: str = "column"
) -> list[int]:
    """The indices of `wanted` in `names`. An exact match wins over one in another case."""
    places = {name.casefold(): index for index, name in enumerate(names)}
    places |= {name: index for index, name in enumerate(names)}
    found: dict[int, None] = {}
    for name in wanted:
        if (place := places.get(name, places.get(name.casefold()))) is None:
            raise UserError(f"{key}: there is no {kind} {name}. {suggest(name, names)}")
        if place in found:
            raise UserError(f"{key} names {name} twice. Name it once.")
        found[place] = None
    return list(found)

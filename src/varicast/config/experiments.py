"""A study: named sweeps, each with a view of its results."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field

from varicast.config.checks import dotted_keys, unknown_key
from varicast.config.overrides import key_of
from varicast.config.schema import Names, Section, Settings
from varicast.config.unused_keys import ROOT_OPTIONS
from varicast.errors import UserError, suggest

Measure = Literal["mse", "mae", "train_ms", "test_ms", "memory_mb", "params"]
FileName = Annotated[str, Field(pattern=r"^[\w-]+$")]


class StudyView(Section):
    """A table and a figure for each dataset. docs/studies.md explains the keys."""

    name: str = ""
    title: str
    rows: str
    columns: str | None = None
    values: tuple[Measure, ...]
    figure: Literal["bars", "lines", "scatter"]
    labels: dict[str, str] = Field(default_factory=dict)
    gain_over: str | None = None
    increase_over: str | None = None
    own_lookback: bool = False

    def check_axes(self, runs: Iterable[Settings]) -> None:
        known = {"variant", "model", *ROOT_OPTIONS}
        known.update(key for settings in runs for key in dotted_keys(settings.model_dump()))
        for key in filter(None, (self.rows, self.columns)):
            if key in ("seed", "dataset"):
                raise UserError(f"{key} cannot be an axis: seeds are averaged, and datasets apart.")
            if key not in known:
                raise unknown_key(key, known)


class Part(Section):
    sweep: Names
    """Grids: each is overrides, separated by spaces."""
    view: StudyView
    own_data: bool = False


class Experiment(Section):
    name: str
    parts: dict[FileName, Part]

    def grids(self, overrides: Sequence[str], only: str) -> Iterator[tuple[list[str], StudyView]]:
        """The grids of the part `only`, or of all, with the user's `overrides` in place."""
        if only and only not in self.parts:
            raise UserError(f"{self.name} has no part {only}. {suggest(only, self.parts)}")
        own_keys = {
            key_of(item)
            for part in self.parts.values()
            for item in " ".join(part.sweep).split()
            if part.own_data and item.startswith("dataset.")
        }
        for name, part in self.parts.items():
            if only and name != only:
                continue
            # Data keys go either to the parts that bring their own data, or to the others.
            given = [
                item
                for item in overrides
                if key_of(item).partition(".")[0] != "dataset"
                or (key_of(item) in own_keys) == part.own_data
            ]
            taken = set(map(key_of, given))
            for grid in part.sweep:
                own = [f"name={self.name}", *grid.split()]
                kept = [item for item in own if key_of(item) not in taken]
                yield [*kept, *given], part.view.model_copy(update={"name": name})

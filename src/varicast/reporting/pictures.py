"""The look that all charts share. matplotlib is slow to import, so that waits for the first."""

import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from varicast.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^DvP"
CREATOR = "written by varicast"


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def panels(
    rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple["Figure", list[list["Axes"]]]:
    """A figure with a grid of axes. `size` is that of one panel, in inches."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(columns * size[0], rows * size[1]), dpi=110, layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid.tolist()


def legend(figure: "Figure", title: str | None = None) -> None:
    """One legend for all panels, beside them."""
    found = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if found:
        figure.legend(found.values(), found, loc="outside right center", frameon=False, title=title)


def figure_bytes(figure: "Figure", kind: str) -> bytes:
    """The figure as a `png` or `pdf` file."""
    from matplotlib import rc_context
    from matplotlib.text import Text

    for text in figure.findobj(Text):  # names come from users, and may hold a $
        text.set_parse_math(False)
    # Publishers refuse the default Type 3 fonts. The warnings are of letters that the font lacks.
    with rc_context({"pdf.fonttype": 42}), warnings.catch_warnings(action="ignore"):
        figure.savefig(buffer := io.BytesIO(), format=kind, metadata={"Creator": CREATOR})
    return buffer.getvalue()


def save_figure(figure: "Figure", *paths: Path) -> None:
    for path in paths:
        with atomic_write(path) as file:
            file.write(figure_bytes(figure, "pdf" if path.suffix == ".pdf" else "png"))

"""Draw a matrix between variates, at any number of them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

_MOST_NAMES = 21


def short(name: str) -> str:
    return name if len(name) <= 20 else f"{name[:11]}…{name[-8:]}"


def heatmap(
    axes: Axes, matrix: np.ndarray, names: Sequence[str], title: str, limit: float = 1
) -> AxesImage:
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
    step = 1 if len(names) <= _MOST_NAMES else -(-len(names) // 12)
    labels = [short(name) for name in names[::step]]
    axes.set_xticks(range(0, len(names), step), labels, rotation=90, fontsize=8)
    axes.set_yticks(range(0, len(names), step), labels, fontsize=8)
    axes.set_title(title, fontsize=10)
    return image

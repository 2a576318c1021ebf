"""Draw a matrix between variates, at any number of them."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

MOST_NAMES = 21


def short(name: str) -> str:
    return name if len(name) <= 20 else f"{name[:11]}…{name[-8:]}"


class Heatmaps:
    """Draws matrices in one order of the variates. Many are sorted by similarity, or they blur."""

    def __init__(self, names: Sequence[str], correlations: np.ndarray) -> None:
        self._names, self._order = names, np.arange(len(names))
        if len(names) > MOST_NAMES:  # by their angle in the two main components (Friendly 2002)
            vectors = np.linalg.eigh(correlations).eigenvectors
            self._order = np.arctan2(vectors[:, -2], vectors[:, -1]).argsort()

    def draw(self, axes: Axes, matrix: np.ndarray, title: str, limit: float = 1) -> AxesImage:
        count, ordered = len(self._order), matrix[np.ix_(self._order, self._order)]
        # Not smoothed: a blend of red and blue is no colour of the scale.
        image = axes.imshow(ordered, "RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
        step = 1 if count <= MOST_NAMES else math.ceil(count / 12)
        labels = [short(self._names[index]) for index in self._order[::step]]
        axes.set_xticks(range(0, count, step), labels, rotation=90, fontsize=8)
        axes.set_yticks(range(0, count, step), labels, fontsize=8)
        axes.set_xlabel("variates, ordered by similarity" if step > 1 else "")
        axes.set_title(title, fontsize=10)
        return image

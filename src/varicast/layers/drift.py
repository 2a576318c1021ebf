"""How series move over their training rows [N, rows], in which NaN marks a gap."""

from torch import Tensor, nn

_STRETCHES = 12
_SPANS = (1, 4, 16, 64)
_MOST_EXPLAINED = 0.05


def moving_mean(values: Tensor, width: int) -> Tensor:
    """Of the known values in each whole window."""
    sums, counts = (
        nn.functional.pad(x.cumsum(1), (1, 0)) for x in (values.nan_to_num(), ~values.isnan())
    )
    return (sums[:, width:] - sums[:, :-width]) / (counts[:, width:] - counts[:, :-width])


def steadiness(values: Tensor, seq_len: int) -> Tensor:
    """From 0 for a series that drifts, to 1 for one that keeps returning to its mean.

    What drifts varies as much between long stretches as it does between look-backs.
    """

    def variance(width: int, stride: int) -> Tensor:
        means = moving_mean(values, width)[:, ::stride]
        return (means - means.nanmean(1, keepdim=True)).square().nanmean(1)

    stretch = max(1, values.shape[1] // _STRETCHES)
    lasting = variance(stretch, stretch) / variance(seq_len, 1)
    return (1 - lasting).nan_to_num().clamp(0, 1) ** 4


def walks_at_random(values: Tensor) -> Tensor:
    """Whether, at every span, a series' last change says next to nothing of its next."""
    walks = values.diff().square().nanmean(1) > 0  # nothing can be said of what never moves
    for span in _SPANS:
        changes = values[:, span:] - values[:, :-span]
        carried = (changes[:, span:] * changes[:, :-span]).nanmean(1) / changes.square().nanmean(1)
        chance = 4 * span / values.shape[1]  # about two standard errors, squared
        walks &= ~(carried.square() > _MOST_EXPLAINED + chance)
    return walks

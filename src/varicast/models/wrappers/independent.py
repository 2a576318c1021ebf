"""Channel independence: forecast each variate on its own, with shared weights."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn

from varicast.batch import Batch, pick
from varicast.models.base import DrawWindows, ScoredBatch, Wrapper


class Independent(Wrapper):
    """Show `net` each variate as a window of its own, with the calendar of the whole window."""

    def __init__(self, net: nn.Module, targets: tuple[int, ...] | None = None) -> None:
        """`targets` is `shape.targets`, needed where `net` calibrates."""
        super().__init__(net)
        self.targets = targets
        self.tokens_are_variates = False

    def transform(self, batch: Batch) -> tuple[Batch, Callable[[Tensor], Tensor]]:
        windows, _, variates = batch.past.shape
        fields = {name: field for name, field in batch._asdict().items() if field is not None}
        inputs = Batch(
            **{
                name: self.transform_targets(batch, field)
                if name in ("past", "observed", "zero")
                else field.repeat_interleave(variates, 0)
                for name, field in fields.items()
            }
        )
        return inputs, lambda output: output[..., 0].unflatten(-2, (windows, variates)).mT

    def transform_targets(self, batch: Batch, values: Tensor) -> Tensor:
        return values.mT.flatten(0, 1)[..., None]  # [B * N, steps, 1]

    def estimate(self, rows: Tensor, ticks: Tensor) -> None:
        super().estimate(rows.T.reshape(-1, 1), ticks.repeat(rows.shape[1]))

    def fit_windows(self, draw: DrawWindows) -> None:
        def of_targets(most: int) -> tuple[int, Iterable[tuple[Batch, Tensor]]]:
            count, samples = draw(most)
            return count, ((self._of_targets(batch), truth) for batch, truth in samples)

        super().fit_windows(of_targets)

    def calibrate(self, windows: Iterable[ScoredBatch]) -> bool:
        return super().calibrate((self._of_targets(x), forecast, y) for x, forecast, y in windows)

    def _of_targets(self, batch: Batch) -> Batch:
        return batch._replace(past=pick(batch.past, self.targets), observed=None, zero=None)

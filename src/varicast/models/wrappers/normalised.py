"""Instance normalisation (RevIN without affine weights) round any model."""

from collections.abc import Callable

from torch import Tensor, nn

from varicast.batch import Batch, pick
from varicast.layers.norm import InstanceNorm
from varicast.models.base import Wrapper


class Normalised(Wrapper):
    """Show `net` each window at mean 0 and deviation 1, and undo that on its forecast."""

    def __init__(self, net: nn.Module, targets: tuple[int, ...] | None = None) -> None:
        """`targets` is `shape.targets`, needed where `net` calibrates or returns only them."""
        super().__init__(net)
        self.targets = targets

    def transform(self, batch: Batch) -> tuple[Batch, Callable[[Tensor], Tensor]]:
        norm, past = InstanceNorm.fit_apply(batch.past)
        if batch.covariates.shape[-1]:
            batch = batch._replace(covariates=InstanceNorm.fit_apply(batch.covariates)[1])
        inputs = batch._replace(past=past, zero=None)
        return inputs, lambda output: self._statistics(norm, output).undo(output)

    def transform_targets(self, batch: Batch, values: Tensor) -> Tensor:
        mean, deviation = self._statistics(InstanceNorm.fit_apply(batch.past)[0], values)
        return (values - mean) / deviation

    def _statistics(self, norm: InstanceNorm, values: Tensor) -> InstanceNorm:
        """The statistics of the variates that `values` holds: all, or the targets."""
        if values.shape[-1] == norm.mean.shape[-1]:
            return norm
        return InstanceNorm(*(pick(statistic, self.targets) for statistic in norm))

"""Train on a share of the windows or of the variates."""

import numpy as np
from numpy.typing import NDArray

from varicast.batch import DataShape
from varicast.config.schema import SamplingConfig
from varicast.data.splits import share_of
from varicast.errors import NotApplicable, UserError

# Keep these draws apart from each other, and from the shuffling of an epoch.
_WINDOWS, _VARIATES = 1, 2


def _count(share: float, whole: int) -> int:
    return max(1, int(share_of(share, whole)))


class Sampling:
    def __init__(self, config: SamplingConfig, shape: DataShape, seed: int) -> None:
        if config.varies_variates and shape.targets is not None:
            raise UserError(
                "A share of the variates needs features=M, where each of them is forecast."
            )
        self._config, self._seed = config, seed
        size = _count(config.variates, shape.variates)
        self.seen = list(range(shape.variates)[config.fold * size :][:size])
        """The variates of training and validation."""
        if not self.seen:
            raise NotApplicable(
                f"sampling.fold={config.fold} starts past the last of {shape.variates} variates. "
                f"The last fold is {(shape.variates - 1) // size}."
            )

    def windows(self, origins: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._config.windows == 1:
            return origins
        rng = np.random.default_rng([self._seed, 0, _WINDOWS])
        return np.sort(rng.permutation(origins)[: _count(self._config.windows, len(origins))])

    def batch_variates(self, batches: int, epoch: int) -> NDArray[np.int64]:
        """[batches, kept]: places among the seen variates."""
        rng = np.random.default_rng([self._seed, epoch, _VARIATES])
        shuffled = rng.permuted(np.tile(np.arange(len(self.seen)), (batches, 1)), axis=1)
        return np.sort(shuffled[:, : _count(self._config.batch_variates, len(self.seen))])
